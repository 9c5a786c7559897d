// Making functions, and planning them for each new signature.

#include <algorithm>
#include <utility>

#include "compiler/compile.hpp"
#include "compiler/parse/parse.hpp"
#include "compiler/plan/instantiate.hpp"
#include "ir/layout.hpp"
#include "kernels/trace.hpp"
#include "runtime/function/function_impl.hpp"
#include "runtime/small_vector.hpp"
#include "runtime/tensor/tensor_impl.hpp"

namespace tensorc {
namespace {

constexpr std::size_t max_plans = 512;
/// These are fewer, since each holds tables that grow with its patterns.
constexpr std::size_t max_block_plans = 128;

/// As much of a tensor's alignment as can change a plan.
std::int64_t relevant_alignment(const Descriptor& layout, bool is_gpu, bool is_output) {
  return std::max(std::min(layout.alignment(), compiler::useful_alignment(layout.dtype(), is_gpu, is_output)),
                  runtime::element_alignment(layout.dtype()));
}

}  // namespace

void runtime::cap_alignment(Descriptor& layout, bool is_gpu, bool is_output) {
  layout = {layout.dtype(), layout.shape(), layout.strides(), relevant_alignment(layout, is_gpu, is_output)};
}

ir::Digest runtime::signature_of(const Context& context, Tensors inputs, std::optional<Tensors> outputs) {
  runtime::SmallVector<std::int64_t, 1024> words;
  const auto add = [&](Tensors tensors, bool is_output) {
    words.push_back(std::ssize(tensors));
    for (const Tensor& tensor : tensors) {
      const Descriptor& layout = Tensor::Impl::of(tensor).descriptor;
      const std::int64_t alignment = relevant_alignment(layout, context.is_gpu(), is_output);
      words.push_back((alignment * 256 + static_cast<int>(layout.dtype())) * 256 + layout.rank());
      for (int axis = 0; axis < layout.rank(); ++axis) {
        words.push_back(layout.shape()[axis]);
        words.push_back(layout.strides()[axis]);
      }
    }
  };
  words.push_back(reinterpret_cast<std::intptr_t>(&context));
  add(inputs, false);
  if (outputs) add(*outputs, true);
  return ir::digest_of({reinterpret_cast<const char*>(words.data()), words.size() * sizeof(std::int64_t)});
}

void runtime::check_outputs(const std::vector<Descriptor>& given, const std::vector<Descriptor>& results) {
  if (given.size() != results.size()) {
    fail("the program has {} result{}, but the number of outputs given is {}", results.size(),
         results.size() == 1 ? "" : "s", given.size());
  }
  for (std::size_t n = 0; n < given.size(); ++n) {
    if (given[n].dtype() != results[n].dtype() || given[n].shape() != results[n].shape()) {
      fail("output {} is {}, but the program gives {}", n, ir::to_string(given[n].dtype(), given[n].shape()),
           ir::to_string(results[n].dtype(), results[n].shape()));
    }
    check_no_overlap(given[n], n);
  }
}

void runtime::check_no_overlap(const Descriptor& output, std::size_t position) {
  if (!may_overlap_itself(output)) return;
  fail("output {} overlaps itself: it has shape {} and strides {}", position, ir::to_string(output.shape()),
       ir::to_string(output.strides()));
}

std::vector<Descriptor> runtime::descriptors_of(Tensors tensors) {
  std::vector<Descriptor> descriptors;
  descriptors.reserve(tensors.size());
  for (const Tensor& tensor : tensors) descriptors.push_back(tensor.descriptor());
  return descriptors;
}

std::vector<const Descriptor*> runtime::addresses_of(const std::vector<Descriptor>& layouts) {
  std::vector<const Descriptor*> addresses;
  for (const Descriptor& layout : layouts) addresses.push_back(&layout);
  return addresses;
}

std::vector<Descriptor> runtime::result_descriptors(const ir::Program& program) {
  std::vector<Descriptor> descriptors;
  descriptors.reserve(program.outputs.size());
  for (const ir::Definition& result : program.outputs) {
    descriptors.emplace_back(result.dtype(), result.shape(), Strides(), Allocator::alignment);
  }
  return descriptors;
}

Function::Impl::Impl(Body body, std::optional<std::vector<std::string>> input_names, const Options& options,
                     DynamicAxes dynamic_axes)
    : body_(std::move(body)),
      takes_any_number_(!input_names),
      input_names_(std::move(input_names).value_or(std::vector<std::string>())),
      options_(options),
      dynamic_axes_(std::move(dynamic_axes)),
      families_(max_plans),
      executables_(max_plans),
      block_executables_(max_block_plans),
      assumptions_(max_plans),
      variants_(max_plans) {
  if (!body_) fail("a function needs a body");
}

std::shared_ptr<Function::Impl> Function::Impl::with_dynamic_axes(DynamicAxes axes) const {
  if (!takes_any_number_ && axes.size() > input_names_.size())
    fail("there are dynamic axes for {} inputs, but the program takes {}", axes.size(), input_names_.size());
  return std::make_shared<Impl>(body_, takes_any_number_ ? std::nullopt : std::optional(input_names_), options_,
                                std::move(axes));
}

std::string Function::Impl::input_name(std::size_t position) const {
  return takes_any_number_ ? fmt::format("x{}", position) : input_names_[position];
}

void Function::Impl::check_input_count(std::size_t count) const {
  if (takes_any_number_ || count == input_names_.size()) return;
  if (input_names_.empty()) fail("the program takes no inputs, but got {}", count);
  fail("the program takes {} input{} ({}), but got {}", input_names_.size(), input_names_.size() == 1 ? "" : "s",
       fmt::join(input_names_, ", "), count);
}

kernels::Trace Function::Impl::trace_layouts(std::span<const TensorLayout> inputs) const {
  check_input_count(inputs.size());
  std::vector<std::string> names(inputs.size());
  for (std::size_t n = 0; n < names.size(); ++n) names[n] = input_name(n);
  kernels::Trace trace = kernels::trace(body_, names, inputs);
  if (std::ranges::count(trace.in_blocks, true) > 0) gives_blocks_.store(true, std::memory_order_relaxed);
  return trace;
}

Function::Impl::Planner Function::Impl::exact_planner(std::vector<Descriptor> inputs,
                                                      std::optional<std::vector<Descriptor>> outputs,
                                                      bool is_gpu) const {
  kernels::Trace trace = trace_with_formats(inputs);
  std::vector<Descriptor> results = runtime::result_descriptors(trace.program);
  if (outputs) {
    runtime::check_outputs(*outputs, results);
    results = std::move(*outputs);
  }
  for (Descriptor& layout : inputs) runtime::cap_alignment(layout, is_gpu, false);
  for (Descriptor& layout : results) runtime::cap_alignment(layout, is_gpu, true);
  return [trace = std::move(trace), inputs = std::move(inputs), results = std::move(results),
          options = options_](const compiler::Target& target) {
    return compiler::compile(trace.program, inputs, results, target, options, {}, trace.donated);
  };
}

runtime::SymbolicPlan Function::Impl::symbolic_plan(std::vector<Descriptor> layouts, std::size_t inputs,
                                                    std::span<const runtime::TensorVariation> variations,
                                                    const compiler::Target& target,
                                                    std::int64_t result_alignment) const {
  for (std::size_t n = 0; n < layouts.size(); ++n) runtime::cap_alignment(layouts[n], target.is_gpu(), n >= inputs);
  const bool has_outputs = layouts.size() > inputs;
  runtime::SymbolicSignature signature(std::move(layouts), variations, !dynamic_axes_.empty());
  kernels::Trace trace;
  std::vector<TensorLayout> results;
  do {
    trace = trace_layouts(std::span(signature.layouts()).first(inputs));
    results.assign(signature.layouts().begin() + static_cast<std::ptrdiff_t>(inputs), signature.layouts().end());
    const auto fits = [](const TensorLayout& given, const ir::Definition& result) {
      return given.dtype() == result.dtype() && given.shape() == result.shape();
    };
    if (has_outputs && !std::ranges::equal(results, trace.program.outputs, fits))
      fail("the outputs do not fit the results");
  } while (signature.refine());
  signature.symbols().end_trace();
  for (const ir::Definition& result : has_outputs ? std::vector<ir::Definition>() : trace.program.outputs) {
    const std::int64_t alignment = std::clamp(result_alignment, runtime::element_alignment(result.dtype()),
                                              compiler::useful_alignment(result.dtype(), target.is_gpu(), true));
    results.emplace_back(result.dtype(), result.shape(), Sizes(), alignment);
  }
  compiler::symbolic::Plan plan = compiler::compile_symbolic(
      trace.program, std::span(signature.layouts()).first(inputs), results, target, options_, {}, trace.donated);
  return {std::move(signature), std::move(plan)};
}

compiler::Plan Function::Impl::plan(std::vector<Descriptor> inputs, std::optional<std::vector<Descriptor>> outputs,
                                    const compiler::Target& target) const {
  if (dynamic_axes_.empty() || outputs)
    return exact_planner(std::move(inputs), std::move(outputs), target.is_gpu())(target);
  const auto variations = runtime::declared_variations(runtime::addresses_of(inputs), dynamic_axes_);
  try {
    return compiler::instantiate_whole(symbolic_plan(inputs, inputs.size(), variations, target).plan);
  } catch (const Error&) {
    return exact_planner(std::move(inputs), std::nullopt, target.is_gpu())(target);  // As a call would.
  }
}

std::shared_ptr<const runtime::Executable> Function::Impl::family_member(runtime::Context& context, Tensors inputs,
                                                                         Tensors outputs,
                                                                         const runtime::FallbackSource& fallback) {
  std::vector<const Descriptor*> call;
  ir::Hasher kind;
  kind << &context << inputs.size();
  for (const Tensors tensors : {inputs, outputs}) {
    for (const Tensor& tensor : tensors) {
      const Descriptor& layout = *call.emplace_back(&Tensor::Impl::of(tensor).descriptor);
      kind << layout.dtype() << layout.rank()
           << relevant_alignment(layout, context.is_gpu(), call.size() > inputs.size());
      if (call.size() > inputs.size()) runtime::check_no_overlap(layout, call.size() - inputs.size() - 1);
    }
  }
  const auto families = families_.insert(kind.digest(), std::make_shared<runtime::Families>());
  if (auto member = families->find(call, fallback)) return member;
  // A strict function rounds alike whatever calls came before.
  const std::vector<runtime::TensorVariation> variations = families->note_miss(call, dynamic_axes_, !options_.strict);
  if (variations.empty()) return nullptr;

  std::vector<Descriptor> layouts;
  for (const Descriptor* layout : call) layouts.push_back(*layout);
  bool is_pinned = false;
  const auto load = [&](const compiler::Target& target) {
    runtime::SymbolicPlan planned = symbolic_plan(layouts, inputs.size(), variations, runtime::with_fallback(target));

    is_pinned = planned.signature.is_pinned();
    return std::make_shared<const runtime::Family>(std::move(planned), context.backend());
  };
  try {
    const std::shared_ptr<const runtime::Family> family = context.load(load);
    is_pinned ? families->note_failure() : families->add(family);
    return family->member_for(call, fallback);
  } catch (const Error& error) {
    // An exact plan may succeed, as where only the longest extents pass a limit. If not, its message has the numbers.
    if (error.kind() == Error::Kind::out_of_memory) throw;
    // A call that is at fault says nothing of later ones.
    const std::vector<Descriptor> results = runtime::result_descriptors(trace(runtime::descriptors_of(inputs)));
    if (!outputs.empty()) runtime::check_outputs(runtime::descriptors_of(outputs), results);

    families->note_failure();
    return nullptr;
  }
}

std::shared_ptr<const runtime::Executable> Function::Impl::executable(runtime::Context& context, Tensors inputs,
                                                                      std::optional<Tensors> outputs) {
  const ir::Digest signature = runtime::signature_of(context, inputs, outputs);
  if (auto known = executables_.find(signature)) return known;
  const auto planner = [&] {
    const auto given = outputs ? std::optional(runtime::descriptors_of(*outputs)) : std::nullopt;
    return exact_planner(runtime::descriptors_of(inputs), given, context.is_gpu());
  };
  const auto fallback_by = [&](Planner cautious) -> runtime::Executable::Fallback {
    return [cautious = std::move(cautious), &context] {
      return context.load([&](const compiler::Target& target) {
        return std::make_shared<const runtime::Executable>(cautious(target), context.backend());
      });
    };
  };
  if (const auto member =
          family_member(context, inputs, outputs.value_or(Tensors()), [&] { return fallback_by(planner()); }))
    return executables_.insert(signature, member);

  const Planner exact = planner();
  const auto load = [&](const compiler::Target& target) {
    compiler::Plan plan = exact(runtime::with_fallback(target));
    runtime::Executable::Fallback fallback = plan.may_fall_back() ? fallback_by(exact) : nullptr;
    return std::make_shared<const runtime::Executable>(std::move(plan), context.backend(), std::move(fallback));
  };
  return executables_.insert(signature, context.load(load));
}

std::shared_ptr<const runtime::Assumptions> Function::Impl::assumptions(Tensors inputs, bool may_fail) {
  ir::Hasher signature;
  for (const Tensor& input : inputs) {
    signature << input.dtype() << input.shape().size();
    for (const std::int64_t extent : input.shape()) signature << extent;
  }
  if (auto known = assumptions_.find(signature.digest())) return known;
  std::vector<ir::Scalar> conditions{ir::constant(false, DType::boolean)};
  try {
    conditions = trace_with_formats(runtime::descriptors_of(inputs)).assumptions;
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::invalid || !may_fail) throw;
  }
  return assumptions_.insert(signature.digest(), std::make_shared<const runtime::Assumptions>(conditions));
}

Function::Function(Body body, std::optional<std::vector<std::string>> input_names, const Options& options)
    : impl_(std::make_shared<Impl>(std::move(body), std::move(input_names), options)) {}

Function Function::with_dynamic_axes(DynamicAxes axes) const {
  Function changed = *this;
  changed.impl_ = impl_->with_dynamic_axes(std::move(axes));
  return changed;
}

const std::vector<std::string>& Function::input_names() const { return impl_->input_names(); }

std::vector<Descriptor> Function::output_descriptors(const std::vector<Descriptor>& inputs) const {
  return runtime::result_descriptors(impl_->trace(inputs));
}

Function compile(std::string_view text, const Options& options) {
  compiler::ParsedProgram parsed = compiler::parse(text);
  return {std::move(parsed.body), std::move(parsed.inputs), options};
}

}  // namespace tensorc
