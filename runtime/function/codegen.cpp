// Publishes plans: the compiler's own types are free to change, and these are not.

#include "tensorc/codegen.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "compiler/compile.hpp"
#include "compiler/emit/cuda.hpp"
#include "compiler/emit/emit.hpp"
#include "compiler/emit/export.hpp"
#include "compiler/emit/native.hpp"
#include "compiler/emit/wgsl.hpp"
#include "compiler/plan/instantiate.hpp"
#include "ir/fail.hpp"
#include "ir/interval.hpp"
#include "ir/overloaded.hpp"
#include "runtime/cuda/cuda.hpp"
#include "runtime/function/formulas.hpp"
#include "runtime/function/function_impl.hpp"
#include "runtime/system/locks.hpp"
#include "runtime/targets.hpp"

namespace tensorc::codegen {
namespace {

using compiler::Target;
using Descriptors = std::vector<Descriptor>;

Target target_of(const Options& options) {
  const runtime::ForkDelay no_fork;
  compiler::check_c_name(options.name);
  if (options.processors < 0) fail("the number of processors cannot be {}", options.processors);
  if (options.alignment < 0 || std::popcount(static_cast<std::uint64_t>(options.alignment)) > 1) {
    fail("an alignment must be a power of two, not {}", options.alignment);
  }
  Target target = runtime::fixed_target(options.target);
  target.has_blas = target.has_blas && options.library_calls;
  target.has_triangular_blas = false;  // A host is asked for gemm alone.
  target.has_lapack = false;
  target.blas_widens = false;
  target.has_tensor_maps = false;  // A host launches kernels with pointers and integers alone.
  if (options.processors > 0) target.processors = options.processors;
  return target;
}

/// The same layouts, with no promise of alignment beyond an element's.
Descriptors unaligned(Descriptors layouts) {
  for (Descriptor& layout : layouts) layout = {layout.dtype(), layout.shape(), layout.strides()};
  return layouts;
}

Descriptors aligned(Descriptors layouts, std::int64_t alignment) {
  for (Descriptor& layout : layouts) {
    layout = {layout.dtype(), layout.shape(), layout.strides(), std::max(layout.alignment(), alignment)};
  }
  return layouts;
}

Language publish(Target::Language language) {
  if (language == Target::Language::opencl) return Language::opencl;
  if (language == Target::Language::wgsl) return Language::wgsl;
  return language == Target::Language::cuda ? Language::cuda : Language::llvm;
}

Address publish(const compiler::Address& address) {
  using Base = compiler::Address::Base;
  if (address.base == Base::workspace) return {Address::Base::workspace, 0, address.offset};
  return {address.base == Base::input ? Address::Base::input : Address::Base::output, address.position, address.offset};
}

Matrix publish(const compiler::Matrix& matrix) {
  Matrix result{publish(matrix.address), matrix.leading};
  if (matrix.form == compiler::Matrix::Form::transposed) result.form = Matrix::Form::transposed;
  if (matrix.form == compiler::Matrix::Form::adjoint) result.form = Matrix::Form::adjoint;
  return result;
}

Launch publish(const compiler::Launch& launch) {
  Launch result{launch.kernel, {}, launch.sizes, launch.blocks};
  for (const compiler::Address& address : launch.arguments) result.arguments.push_back(publish(address));
  return result;
}

Gemm publish(const compiler::Gemm& gemm) {
  Gemm result{.dtype = gemm.dtype,
              .m = gemm.m,
              .n = gemm.n,
              .k = gemm.k,
              .a = publish(gemm.a),
              .b = publish(gemm.b),
              .c = publish(gemm.c),
              .alpha = gemm.alpha,
              .beta = gemm.beta,
              .scales = gemm.scales ? std::optional(publish(*gemm.scales)) : std::nullopt,
              .batch = {},
              .tf32 = gemm.tf32};
  for (const compiler::BatchAxis& axis : gemm.batch) result.batch.push_back({axis.count, axis.a, axis.b, axis.c});
  return result;
}

Step publish(const compiler::Step& step) {
  Step result;
  result.name = step.name;
  std::visit(Overloaded{[&](const compiler::Launch& launch) { result.launch = publish(launch); },
                        [&](const compiler::Gemm& gemm) { result.gemm = publish(gemm); },
                        [&](const compiler::Fill& fill) { result.fill = Fill{publish(fill.address), fill.bytes}; },
                        [](const auto&) { bug("a host is asked to factor or solve"); }},
             step.action);
  return result;
}

Kernel publish(const ir::loop::Kernel& kernel, std::string name, const Target& target, bool compile) {
  const runtime::ForkDelay no_fork;
  Kernel result;
  result.name = std::move(name);
  result.source = compiler::emit(kernel, target, result.name);
  if (compile && (!target.is_gpu() || target.language == Target::Language::cuda)) {
    result.code = (target.is_gpu() ? runtime::compile_to_ptx : compiler::compile_to_object)(result.source, target);
  }
  for (const ir::loop::Buffer& buffer : kernel.buffers) {
    if (buffer.space == ir::loop::Buffer::Space::argument) result.arguments.push_back({buffer.element, buffer.written});
  }
  result.sizes = kernel.sizes;
  result.threads = kernel.threads;
  result.shared_bytes = target.language == Target::Language::cuda ? compiler::dynamic_shared_bytes(kernel) : 0;
  return result;
}

/// Puts a plan in WebGPU's terms: whole buffers, workgroups, and sizes of 32 bits that end with the number of blocks.
void adapt_to_webgpu(Plan& plan) {
  const auto to_buffer = [&](Address& address) {
    while (address.base == Address::Base::workspace && address.offset > 0)
      address.offset -= plan.workspace_buffers[address.position++];
    address.offset = 0;
  };
  for (Kernel& kernel : plan.kernels) kernel.sizes.assign(kernel.sizes.size() + 1, DType::i32);
  for (Check& check : plan.checks) to_buffer(check.address);
  for (Step& step : plan.steps) {
    if (step.fill) {
      to_buffer(step.fill->address);
      step.fill->bytes = ir::round_up(step.fill->bytes, 4);
    } else if (step.launch) {
      std::ranges::for_each(step.launch->arguments, to_buffer);
      step.launch->sizes.push_back(step.launch->blocks);
      step.launch->workgroups = compiler::workgroups_for(step.launch->blocks);
    }
  }
}

Plan publish(const compiler::Plan& plan, const Target& target, const Options& options) {
  Plan result{.language = publish(target.language),
              .inputs = plan.inputs,
              .outputs = plan.outputs,
              .workspace_bytes = plan.workspace_bytes,
              .workspace_alignment = compiler::workspace_alignment,
              .kernels = {},
              .steps = {},
              .workspace_buffers = plan.workspace_buffers};
  for (std::size_t n = 0; n < plan.kernels.size(); ++n) {
    result.kernels.push_back(
        publish(plan.kernels[n], compiler::kernel_symbol(options.name, n), target, options.compile));
  }
  for (const compiler::Step& step : plan.steps) {
    if (const auto* check = std::get_if<compiler::Check>(&step.action)) {
      result.checks.push_back({publish(check->address), check->demand});
    } else {
      result.steps.push_back(publish(step));
    }
  }
  if (result.language == Language::wgsl) adapt_to_webgpu(result);
  return result;
}

void set_ranges(std::vector<runtime::TensorVariation>& variations, const Descriptors& inputs,
                const std::vector<Range>& ranges) {
  std::set<std::string> names;
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    for (int axis = 0; axis < inputs[n].rank(); ++axis) {
      runtime::Variation& variation = variations[n].shape[axis];
      if (variation.name.empty()) continue;
      const auto given = std::ranges::find(ranges, variation.name, &Range::name);
      const Range range = given != ranges.end() ? *given : Range{variation.name};
      const std::int64_t extent = inputs[n].shape()[axis];
      if (range.least < 1 || extent < std::max<std::int64_t>(range.least, 2) || extent > range.most)
        fail("'{}' is {} in the inputs, but must be at least 2, and in a range from 1 or more; its range is {} to {}",
             range.name, extent, range.least, range.most);
      variation = {range.name, false, ir::Bounds{range.least, range.most}};
      names.insert(range.name);
    }
  }
  if (names.empty()) fail("the function has no dynamic axes");
  for (const Range& range : ranges) {
    if (!names.contains(range.name))
      fail("there is a range for '{}', but the dynamic axes are {}", range.name, fmt::join(names, ", "));
  }
}

}  // namespace

Plan generate(const Function& function, const Descriptors& inputs, const Options& options) {
  return generate(function, inputs, unaligned(function.output_descriptors(inputs)), options);
}

Plan generate(const Function& function, const Descriptors& inputs, const Descriptors& outputs, const Options& options) {
  const Target target = target_of(options);
  const std::int64_t alignment = target.bindings ? target.vector_bytes : options.alignment;
  const compiler::Plan plan =
      Function::Impl::of(function).plan(aligned(inputs, alignment), aligned(outputs, alignment), target);
  return publish(plan, target, options);
}

GeneralPlan generate_general(const Function& function, const Descriptors& inputs, const std::vector<Range>& ranges,
                             const Options& options) {
  const Target target = target_of(options);
  if (target.bindings) fail("a plan for {} is for one size", options.target);
  const Function::Impl& impl = Function::Impl::of(function);
  std::vector<runtime::TensorVariation> variations =
      runtime::declared_variations(runtime::addresses_of(inputs), impl.dynamic_axes());
  set_ranges(variations, inputs, ranges);
  const auto general = std::make_shared<runtime::SymbolicPlan>(
      impl.symbolic_plan(aligned(inputs, options.alignment), inputs.size(), variations, target,
                         std::max<std::int64_t>(options.alignment, 1)));
  GeneralPlan result{publish(compiler::instantiate_whole(general->plan), target, options),
                     runtime::formulas_of(general->plan),
                     general->signature.symbols().guards(),
                     {}};
  general->plan.kernels.clear();
  result.at = [general, target, options, conditions = result.conditions](const Descriptors& others) {
    const auto is_alike = [](const Descriptor& given, const TensorLayout& planned) {
      return given.dtype() == planned.dtype() && given.rank() == planned.rank() &&
             given.alignment() >= planned.alignment();
    };
    const Descriptors layouts = aligned(others, options.alignment);
    if (!std::ranges::equal(layouts, general->plan.inputs, is_alike))
      fail("the plan is for inputs of other types, ranks or alignments");
    const std::vector<const Descriptor*> call = runtime::addresses_of(layouts);
    ir::Symbols::Valuation values(general->signature.symbols(), general->signature.values_in(call));
    if (!values.passes_guards())
      fail("the sizes must meet {}", values.filled_in(fmt::format("{}", fmt::join(conditions, ", "))));
    if (!general->signature.describes(call, values))
      fail("the inputs differ from the plan's in more than their dynamic axes");
    return publish(compiler::instantiate_whole(general->plan, &values), target, options);
  };
  return result;
}

std::vector<File> export_function(const Function& function, const Descriptors& inputs, const Options& options) {
  Target target = target_of({.target = options.target, .library_calls = options.library_calls, .name = options.name});
  if (target.is_gpu() && target.language != Target::Language::cuda)
    fail("export is for CPUs and CUDA; for {}, take the kernels and their launches from dump or the codegen API",
         options.target);
  if (!target.is_gpu()) target.processors = 1;
  const std::int64_t alignment = target.is_gpu() ? target.vector_bytes : 0;
  const Function::Impl& impl = Function::Impl::of(function);
  compiler::Export exported{impl.plan(aligned(unaligned(inputs), alignment),
                                      aligned(unaligned(function.output_descriptors(inputs)), alignment), target),
                            target,
                            options.name,
                            {}};
  for (std::size_t n = 0; n < inputs.size(); ++n) exported.input_names.push_back(impl.input_name(n));

  const runtime::ForkDelay no_fork;
  const File header{options.name + ".h", compiler::export_header(exported)};
  if (target.is_gpu()) return {header, {options.name + ".cu", compiler::export_cuda(exported)}};
  return {header, {options.name + ".o", compiler::compile_to_object(compiler::export_llvm(exported), target)}};
}

}  // namespace tensorc::codegen
