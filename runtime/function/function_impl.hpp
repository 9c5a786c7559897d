#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/plan/plan.hpp"
#include "compiler/target.hpp"
#include "ir/tensor/program.hpp"
#include "kernels/trace.hpp"
#include "runtime/cache/lru_cache.hpp"
#include "runtime/context.hpp"
#include "runtime/function/assumptions.hpp"
#include "runtime/function/executable.hpp"
#include "runtime/function/families.hpp"
#include "tensorc/function.hpp"

namespace tensorc {
namespace runtime {
class BlockExecutable;
}  // namespace runtime

/// Turns signatures into plans, and remembers them.
class __attribute__((visibility("hidden"))) Function::Impl {
 public:
  Impl(Body body, std::optional<std::vector<std::string>> input_names, const Options& options,
       DynamicAxes dynamic_axes = {});

  static Impl& of(const Function& function) { return *function.impl_; }

  const Body& body() const { return body_; }
  const std::vector<std::string>& input_names() const { return input_names_; }
  const Options& options() const { return options_; }
  const DynamicAxes& dynamic_axes() const { return dynamic_axes_; }
  std::shared_ptr<Impl> with_dynamic_axes(DynamicAxes axes) const;
  std::string input_name(std::size_t position) const;
  void check_input_count(std::size_t count) const;

  kernels::Trace trace_with_formats(const std::vector<Descriptor>& inputs) const {
    return trace_layouts(layouts_of(inputs));
  }
  ir::Program trace(const std::vector<Descriptor>& inputs) const { return trace_with_formats(inputs).program; }
  /// Whether any trace so far has had a result in blocks.
  bool gives_blocks() const { return gives_blocks_.load(std::memory_order_relaxed); }

  /// Without `outputs`, it plans for new ones.
  compiler::Plan plan(std::vector<Descriptor> inputs, std::optional<std::vector<Descriptor>> outputs,
                      const compiler::Target& target) const;

  /// The same for all calls that vary from this one as given. `layouts` are those of the inputs, and of any outputs.
  runtime::SymbolicPlan symbolic_plan(std::vector<Descriptor> layouts, std::size_t inputs,
                                      std::span<const runtime::TensorVariation> variations,
                                      const compiler::Target& target,
                                      std::int64_t result_alignment = Allocator::alignment) const;

  /// The loaded plan for tensors laid out like these. For a signature in the cache, it allocates nothing.
  std::shared_ptr<const runtime::Executable> executable(runtime::Context& context, Tensors inputs,
                                                        std::optional<Tensors> outputs);
  /// Those of the trace for tensors of these types and shapes. If a trace that `may_fail` does, they never hold.
  std::shared_ptr<const runtime::Assumptions> assumptions(Tensors inputs, bool may_fail = false);
  runtime::LruCache<const runtime::BlockExecutable>& block_executables() { return block_executables_; }
  /// The functions that stand in for this one where some inputs are not tensors.
  runtime::LruCache<const Function>& variants() { return variants_; }

 private:
  kernels::Trace trace_layouts(std::span<const TensorLayout> inputs) const;
  /// It holds the trace, and so needs neither this function nor its body again.
  using Planner = std::function<compiler::Plan(const compiler::Target&)>;
  Planner exact_planner(std::vector<Descriptor> inputs, std::optional<std::vector<Descriptor>> outputs,
                        bool is_gpu) const;
  /// Null if the call is to get a plan of its own.
  std::shared_ptr<const runtime::Executable> family_member(runtime::Context& context, Tensors inputs, Tensors outputs,
                                                           const runtime::FallbackSource& fallback);

  Body body_;
  bool takes_any_number_;
  std::vector<std::string> input_names_;
  Options options_;
  DynamicAxes dynamic_axes_;
  runtime::LruCache<runtime::Families> families_;
  runtime::LruCache<const runtime::Executable> executables_;
  runtime::LruCache<const runtime::BlockExecutable> block_executables_;
  runtime::LruCache<const runtime::Assumptions> assumptions_;
  runtime::LruCache<const Function> variants_;
  mutable std::atomic<bool> gives_blocks_ = false;
};

namespace runtime {

/// The target of a call's first plan.
inline compiler::Target with_fallback(compiler::Target target) {
  target.can_fall_back = true;
  return target;
}

std::vector<Descriptor> descriptors_of(Tensors tensors);
std::vector<const Descriptor*> addresses_of(const std::vector<Descriptor>& layouts);

/// The layouts of new tensors for a program's results.
std::vector<Descriptor> result_descriptors(const ir::Program& program);

/// Stands for everything about a call that its plan depends on, other than the patterns of blocks.
ir::Digest signature_of(const Context& context, Tensors inputs, std::optional<Tensors> outputs);
/// Leaves no more of a layout's alignment than the signature has.
void cap_alignment(Descriptor& layout, bool is_gpu, bool is_output);

/// Checks the number of inputs, and that all tensors are on one device.
Context& context_of_call(const Function::Impl& function, Tensors inputs, Tensors outputs, const CallOptions& options);
void check_outputs(const std::vector<Descriptor>& given, const std::vector<Descriptor>& results);
void check_no_overlap(const Descriptor& output, std::size_t position);

}  // namespace runtime
}  // namespace tensorc
