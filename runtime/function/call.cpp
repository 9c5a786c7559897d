// Calling a function. On a known signature, with outputs that overlap no input, nothing here allocates on the heap.

#include <algorithm>

#include "kernels/node.hpp"
#include "runtime/function/function_impl.hpp"
#include "runtime/small_vector.hpp"
#include "runtime/sparse/block_calls.hpp"
#include "runtime/sparse/blocks.hpp"
#include "runtime/tensor/submission.hpp"
#include "runtime/tensor/tensor_impl.hpp"
#include "tensorc/internal.hpp"
#include "tensorc/ops.hpp"

namespace tensorc {
namespace {

using runtime::Context;
using runtime::Executable;

const Tensor::Impl& impl_of(const Tensor& tensor) { return Tensor::Impl::of(tensor); }

void check_apart(Tensors outputs) {
  for (std::size_t n = 1; n < outputs.size(); ++n) {
    for (std::size_t earlier = 0; earlier < n; ++earlier) {
      if (runtime::may_share_memory(outputs[earlier], outputs[n])) fail("outputs {} and {} overlap", earlier, n);
    }
  }
}

bool overlaps_any(const Tensor& output, Tensors inputs) {
  return std::ranges::any_of(inputs, [&](const Tensor& input) { return impl_of(output).may_overlap(impl_of(input)); });
}

void bind(Tensors tensors, runtime::Submission& submission, runtime::Pointers& pointers) {
  for (const Tensor& tensor : tensors) {
    submission.note_use(impl_of(tensor).storage.buffer);
    pointers.push_back(impl_of(tensor).data);
  }
}

/// False if the plan has given way to its fallback.
bool try_plan(const std::shared_ptr<const Executable>& executable, Context& context, runtime::Submission& submission,
              std::span<void* const> inputs, std::span<void* const> outputs) {
  if (runtime::Recording* const recording = submission.recording()) {
    if (executable->has_fallback()) return false;  // A graph cannot look at a check.
    recording->keep(executable);
  }
  const runtime::Submission::Workspace workspace =
      submission.workspace(static_cast<std::size_t>(executable->plan().workspace_bytes), executable->scratch_bytes());
  // No output overlaps an input, so the steps can be taken again.
  return context.pool().making_room([&] {
    return executable->run(inputs, outputs, workspace.data, submission.stream().handle(), workspace.scratch);
  });
}

void submit(const std::shared_ptr<const Executable>& executable, Context& context, runtime::Submission& submission,
            std::span<void* const> inputs, std::span<void* const> outputs) {
  if (try_plan(executable, context, submission, inputs, outputs)) return;
  runtime::Submission again(context, submission.stream(), submission.allocator());
  try_plan(executable->fallback(), context, again, inputs, outputs);
}

void run(const std::shared_ptr<const Executable>& executable, Context& context, Tensors inputs, Tensors outputs,
         const CallOptions& options) {
  runtime::Submission submission(context, options.stream, options.allocator);
  runtime::Pointers input_data;
  runtime::Pointers output_data;
  bind(inputs, submission, input_data);
  bind(outputs, submission, output_data);
  submit(executable, context, submission, input_data, output_data);
}

Tensor allocate(const Descriptor& layout, const Context& context, const CallOptions& options) {
  return Tensor::empty(layout, context.device(), options.stream, options.allocator);
}

/// Computes each output that overlaps an input in a tensor of its own, and copies it over once all inputs are read.
void run_staged(Function::Impl& function, Context& context, Tensors inputs, Tensors outputs, CallOptions options) {
  options.allocator = runtime::Submission(context, options.stream, options.allocator).allocator();
  std::vector<Tensor> staged;
  staged.reserve(outputs.size());
  for (const Tensor& output : outputs) {
    staged.push_back(overlaps_any(output, inputs) ? allocate({output.dtype(), output.shape()}, context, options)
                                                  : output);
  }
  run(function.executable(context, inputs, staged), context, inputs, staged, options);
  for (std::size_t n = 0; n < outputs.size(); ++n) {
    if (staged[n].data() != outputs[n].data()) staged[n].copy_to(outputs[n], options.stream);
  }
}

/// The dense plan for new results, or null if an input or a result has blocks. The latter shows only in a trace.
std::shared_ptr<const Executable> dense_executable(Function::Impl& function, Context& context, Tensors inputs) {
  if (runtime::has_blocks(inputs) || function.gives_blocks()) return nullptr;
  auto executable = function.executable(context, inputs, std::nullopt);
  return function.gives_blocks() ? nullptr : executable;
}

void check_one_result(std::size_t count, std::string_view other = "call") {
  if (count != 1) fail("the program has {} results: use `{}` to get them all", count, other);
}

}  // namespace

Context& runtime::context_of_call(const Function::Impl& function, Tensors inputs, Tensors outputs,
                                  const CallOptions& options) {
  function.check_input_count(inputs.size());
  const std::size_t count = inputs.size() + outputs.size();
  if (count == 0) return Context::of(options.device.value_or(Device::cpu()));

  const auto context_at = [&](std::size_t n) -> Context& {
    return impl_of(n < inputs.size() ? inputs[n] : outputs[n - inputs.size()]).context();
  };
  const auto place_of = [&](std::size_t n) {
    const std::string device = to_string(context_at(n).device());
    return n < inputs.size() ? fmt::format("input {} is on {}", function.input_name(n), device)
                             : fmt::format("output {} is on {}", n - inputs.size(), device);
  };
  Context& context = context_at(0);
  if (options.device && *options.device != context.device()) {
    fail("the call is to run on {}, but {}", to_string(*options.device), place_of(0));
  }
  for (std::size_t n = 1; n < count; ++n) {
    if (&context_at(n) != &context)
      fail("a call's tensors must share a device, but {} and {}", place_of(0), place_of(n));
  }
  return context;
}

Tensor Function::call_one(Tensors inputs, const CallOptions& options) const {
  Context& context = runtime::context_of_call(*impl_, inputs, {}, options);
  const auto executable = dense_executable(*impl_, context, inputs);
  if (!executable) {
    const std::vector<Tensor> results = runtime::call_with_blocks(*impl_, context, inputs, options);
    check_one_result(results.size());
    return results.front();
  }
  const std::vector<Descriptor>& layouts = executable->plan().outputs;
  check_one_result(layouts.size());
  Tensor result = allocate(layouts.front(), context, options);
  run(executable, context, inputs, {&result, 1}, options);
  return result;
}

std::vector<Tensor> Function::call(Tensors inputs, const CallOptions& options) const {
  Context& context = runtime::context_of_call(*impl_, inputs, {}, options);
  const auto executable = dense_executable(*impl_, context, inputs);
  if (!executable) return runtime::call_with_blocks(*impl_, context, inputs, options);
  std::vector<Tensor> results;
  results.reserve(executable->plan().outputs.size());
  for (const Descriptor& layout : executable->plan().outputs) results.push_back(allocate(layout, context, options));
  run(executable, context, inputs, results, options);
  return results;
}

void Function::call_into(Tensors inputs, Tensors outputs, const CallOptions& options) const {
  Context& context = runtime::context_of_call(*impl_, inputs, outputs, options);
  for (const Tensor& output : outputs) Tensor::Impl::check_writable(output, "an output");
  check_apart(outputs);
  if (runtime::has_blocks(inputs) || runtime::has_blocks(outputs)) {
    return runtime::call_with_blocks_into(*impl_, context, inputs, outputs, options);
  }
  // This also checks the outputs' own layouts, which staging would hide until after the program had run.
  const auto executable = impl_->executable(context, inputs, outputs);
  if (std::ranges::any_of(outputs, [&](const Tensor& output) { return overlaps_any(output, inputs); })) {
    run_staged(*impl_, context, inputs, outputs, options);
  } else {
    run(executable, context, inputs, outputs, options);
  }
}

std::vector<Expr> Function::call_traced(const std::vector<Expr>& inputs) const {
  impl_->check_input_count(inputs.size());
  // A derivative by one input must not count the others, which the caller may have made from it.
  std::vector<Expr> apart;
  for (const Expr& input : inputs) apart.push_back(kernels::as_literal(input) ? input : variable(input));
  return impl_->body()(apart);
}

Expr Function::call_one_traced(const std::vector<Expr>& inputs) const {
  const std::vector<Expr> results = call_traced(inputs);
  check_one_result(results.size(), "call_traced");
  return results.front();
}

struct internal::PreparedCall::Impl {
  Context& context;
  std::shared_ptr<const Executable> executable;
};

std::optional<internal::PreparedCall> internal::PreparedCall::of(const Function& function, Tensors inputs) {
  Function::Impl& impl = Function::Impl::of(function);
  Context& context = runtime::context_of_call(impl, inputs, {}, {});
  std::shared_ptr<const Executable> executable = dense_executable(impl, context, inputs);
  if (!executable) return std::nullopt;
  PreparedCall call;
  call.impl_ = std::make_shared<const Impl>(Impl{context, std::move(executable)});
  return call;
}

const std::vector<Descriptor>& internal::PreparedCall::results() const { return impl_->executable->plan().outputs; }

void internal::PreparedCall::run(std::span<void* const> inputs, std::span<void* const> outputs,
                                 const CallOptions& options) const {
  runtime::Submission submission(impl_->context, options.stream, options.allocator);
  submit(impl_->executable, impl_->context, submission, inputs, outputs);
}

}  // namespace tensorc
