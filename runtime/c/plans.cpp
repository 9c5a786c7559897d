// <tensorc/codegen.h>: plans as C structs.

#include <memory>
#include <utility>

#include "runtime/c/boundary.hpp"
#include "tensorc/codegen.h"
#include "tensorc/codegen.hpp"

namespace tensorc::runtime::c {
namespace {

using codegen::Address;
using codegen::Matrix;

static_assert(static_cast<int>(Address::Base::input) == TENSORC_BASE_INPUT &&
              static_cast<int>(Address::Base::output) == TENSORC_BASE_OUTPUT &&
              static_cast<int>(Address::Base::workspace) == TENSORC_BASE_WORKSPACE);
static_assert(static_cast<int>(Matrix::Form::plain) == TENSORC_FORM_PLAIN &&
              static_cast<int>(Matrix::Form::transposed) == TENSORC_FORM_TRANSPOSED &&
              static_cast<int>(Matrix::Form::adjoint) == TENSORC_FORM_ADJOINT);
static_assert(static_cast<int>(codegen::Language::llvm) == TENSORC_LANGUAGE_LLVM &&
              static_cast<int>(codegen::Language::cuda) == TENSORC_LANGUAGE_CUDA &&
              static_cast<int>(codegen::Language::opencl) == TENSORC_LANGUAGE_OPENCL &&
              static_cast<int>(codegen::Language::wgsl) == TENSORC_LANGUAGE_WGSL);

/// A C plan, with all that it points to.
class OwnedPlan : public tensorc_plan {
 public:
  explicit OwnedPlan(codegen::Plan plan) : OwnedPlan(codegen::GeneralPlan{std::move(plan), {}, {}, {}}) {}
  explicit OwnedPlan(codegen::GeneralPlan general) : tensorc_plan(), general_(std::move(general)) {
    const codegen::Plan& plan = general_.plan;
    revision = TENSORC_PLAN_REVISION;
    language = static_cast<std::int32_t>(plan.language);
    outputs = array(plan.outputs);
    output_count = plan.outputs.size();
    workspace_bytes = plan.workspace_bytes;
    workspace_alignment = plan.workspace_alignment;
    kernels = array(plan.kernels);
    kernel_count = plan.kernels.size();
    steps = array(plan.steps);
    step_count = plan.steps.size();
    workspace_buffers = plan.workspace_buffers.data();
    workspace_buffer_count = plan.workspace_buffers.size();
    checks = array(plan.checks);
    check_count = plan.checks.size();
    formulas = array(general_.formulas);
    formula_count = general_.formulas.size();
    conditions = array(general_.conditions);
    condition_count = general_.conditions.size();
  }

  codegen::Plan at(const std::vector<Descriptor>& inputs) const {
    if (!general_.at) fail("the plan is for one size: make it with tensorc_generate_general");
    return general_.at(inputs);
  }

 private:
  template <typename T>
  const T* keep(T value) {
    auto kept = std::make_shared<const T>(std::move(value));
    kept_.push_back(kept);
    return kept.get();
  }

  static DLDataType convert(DType dtype) { return to_dlpack(dtype); }

  static const char* convert(const std::string& text) { return text.c_str(); }

  static tensorc_formula convert(const codegen::GeneralPlan::Formula& formula) {
    return {formula.place.c_str(), formula.expression.c_str()};
  }

  static tensorc_argument convert(const codegen::Kernel::Argument& argument) {
    return {to_dlpack(argument.dtype), argument.written};
  }

  static tensorc_address convert(const Address& address) {
    return {static_cast<std::int32_t>(address.base), address.position, address.offset};
  }

  static tensorc_matrix convert(const Matrix& matrix) {
    return {convert(matrix.address), matrix.leading, static_cast<std::int32_t>(matrix.form)};
  }

  static tensorc_batch_axis convert(const codegen::BatchAxis& axis) { return {axis.count, axis.a, axis.b, axis.c}; }

  static tensorc_fill convert(const codegen::Fill& fill) { return {convert(fill.address), fill.bytes}; }

  DLTensor convert(const Descriptor& layout) const {
    if (language == TENSORC_LANGUAGE_OPENCL) return to_dlpack(layout, nullptr, to_dlpack(Device::opencl()));
    return to_dlpack(layout, nullptr, to_dlpack(language == TENSORC_LANGUAGE_CUDA ? Device::cuda() : Device::cpu()));
  }

  const tensorc_kernel* convert(const codegen::Kernel& kernel) {
    return keep(tensorc_kernel{kernel.name.c_str(), kernel.source.c_str(), kernel.code.c_str(), kernel.code.size(),
                               array(kernel.arguments), kernel.arguments.size(), array(kernel.sizes),
                               kernel.sizes.size(), kernel.threads, kernel.shared_bytes});
  }

  tensorc_launch convert(const codegen::Launch& launch) {
    return {static_cast<std::size_t>(launch.kernel),
            array(launch.arguments),
            launch.sizes.data(),
            launch.blocks,
            {launch.workgroups[0], launch.workgroups[1]}};
  }

  tensorc_gemm convert(const codegen::Gemm& gemm) {
    return {.dtype = to_dlpack(gemm.dtype),
            .tf32 = gemm.tf32,
            .m = gemm.m,
            .n = gemm.n,
            .k = gemm.k,
            .a = convert(gemm.a),
            .b = convert(gemm.b),
            .c = convert(gemm.c),
            .alpha = {gemm.alpha.real(), gemm.alpha.imag()},
            .beta = {gemm.beta.real(), gemm.beta.imag()},
            .scales = pointer(gemm.scales),
            .batch = array(gemm.batch),
            .batch_rank = gemm.batch.size()};
  }

  const tensorc_step* convert(const codegen::Step& step) {
    return keep(tensorc_step{step.name.c_str(), pointer(step.launch), pointer(step.fill), pointer(step.gemm)});
  }

  const tensorc_check* convert(const codegen::Check& check) {
    return keep(tensorc_check{convert(check.address), check.demand.c_str()});
  }

  template <typename T>
  auto pointer(const std::optional<T>& value) -> const decltype(convert(*value))* {
    return value ? keep(convert(*value)) : nullptr;
  }

  template <typename T>
  auto array(const std::vector<T>& values) -> const decltype(convert(values.front()))* {
    std::vector<decltype(convert(values.front()))> converted;
    converted.reserve(values.size());
    for (const T& value : values) converted.push_back(convert(value));
    return keep(std::move(converted))->data();
  }

  codegen::GeneralPlan general_;
  std::vector<std::shared_ptr<const void>> kept_;
};

codegen::Options codegen_options(const tensorc_codegen_options* given) {
  const tensorc_codegen_options options = read_sized(given);
  if ((options.flags & ~std::uint32_t{TENSORC_KERNELS_ONLY | TENSORC_SOURCE_ONLY}) != 0) {
    fail("unknown flags in {:#x}", options.flags);
  }
  codegen::Options result{.library_calls = (options.flags & TENSORC_KERNELS_ONLY) == 0,
                          .compile = (options.flags & TENSORC_SOURCE_ONLY) == 0,
                          .processors = options.processors,
                          .alignment = options.alignment};
  if (options.target != nullptr) result.target = options.target;
  if (options.name != nullptr) result.name = options.name;
  return result;
}

}  // namespace
}  // namespace tensorc::runtime::c

namespace c = tensorc::runtime::c;

tensorc_status tensorc_generate(const tensorc_function* function, const DLTensor* inputs, size_t input_count,
                                const DLTensor* outputs, size_t output_count, const tensorc_codegen_options* options,
                                const tensorc_plan** plan) {
  using tensorc::codegen::generate;
  return c::create(plan, "plan", [&] {
    const tensorc::Function& program = c::required(function, "function").function;
    const auto input_layouts = c::descriptors_of(inputs, input_count, "input");
    const auto output_layouts = c::descriptors_of(outputs, output_count, "output");
    const auto settings = c::codegen_options(options);
    return std::make_unique<c::OwnedPlan>(output_count == 0
                                              ? generate(program, input_layouts, settings)
                                              : generate(program, input_layouts, output_layouts, settings));
  });
}

tensorc_status tensorc_generate_general(const tensorc_function* function, const DLTensor* inputs, size_t input_count,
                                        const tensorc_range* ranges, size_t range_count,
                                        const tensorc_codegen_options* options, const tensorc_plan** plan) {
  return c::create(plan, "plan", [&] {
    std::vector<tensorc::codegen::Range> named;
    for (size_t n = 0; n < range_count; ++n) {
      const tensorc_range& range = (&c::required(ranges, "ranges"))[n];
      named.push_back({&c::required(range.name, "name"), range.least, range.most});
    }
    return std::make_unique<c::OwnedPlan>(tensorc::codegen::generate_general(
        c::required(function, "function").function, c::descriptors_of(inputs, input_count, "input"), named,
        c::codegen_options(options)));
  });
}

tensorc_status tensorc_plan_at(const tensorc_plan* general, const DLTensor* inputs, size_t input_count,
                               const tensorc_plan** plan) {
  return c::create(plan, "plan", [&] {
    const auto& owned = static_cast<const c::OwnedPlan&>(c::required(general, "general"));
    return std::make_unique<c::OwnedPlan>(owned.at(c::descriptors_of(inputs, input_count, "input")));
  });
}

void tensorc_plan_free(const tensorc_plan* plan) { delete static_cast<const c::OwnedPlan*>(plan); }
