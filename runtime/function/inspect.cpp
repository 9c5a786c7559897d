// Looking inside a function: its stages as text, its plan as data, and its meaning by the reference interpreter.

#include <algorithm>
#include <variant>

#include <fmt/format.h>

#include "compiler/emit/emit.hpp"
#include "compiler/emit/native.hpp"
#include "compiler/explain.hpp"
#include "ir/fail.hpp"
#include "ir/loop/print.hpp"
#include "ir/overloaded.hpp"
#include "ir/tensor/interpret.hpp"
#include "ir/tensor/print.hpp"
#include "runtime/cuda/cuda.hpp"
#include "runtime/function/explanation.hpp"
#include "runtime/function/function_impl.hpp"
#include "runtime/sparse/block_calls.hpp"
#include "runtime/sparse/blocks.hpp"
#include "runtime/system/locks.hpp"
#include "runtime/targets.hpp"
#include "tensorc/block_sparse.hpp"

namespace tensorc {
namespace {

using compiler::Target;
using StepKind = PlanInfo::Step::Kind;

StepKind kind_of(const compiler::Step& step) {
  return std::visit(
      Overloaded{[](const compiler::Launch&) { return StepKind::kernel; },
                 [](const compiler::Fill&) { return StepKind::fill; },
                 [](const compiler::Check&) { return StepKind::check; }, [](const auto&) { return StepKind::library; }},
      step.action);
}

std::string_view comment_mark(Stage stage, const Target& target) {
  if (stage == Stage::loops || stage == Stage::tiles) return "#";
  if (target.is_gpu()) return "//";
  if (stage == Stage::source) return ";";
  return target.triple.starts_with("x86") ? "#" : "//";
}

std::string kernel_name(const compiler::Plan& plan, int kernel) {
  return plan.kernels.size() == 1 ? runtime::kernel_entry : fmt::format("{}_{}", runtime::kernel_entry, kernel);
}

/// A name may be the user's, and must stay inside its comment.
std::string safe_name(const compiler::Step& step) {
  std::string name = step.name;
  std::erase_if(name, [](unsigned char c) { return c < ' ' || c == '\\'; });
  return name;
}

/// One line on how a step is taken, and what it computes.
std::string heading(const compiler::Plan& plan, const compiler::Step& step) {
  const Overloaded describe{
      [&](const compiler::Launch& launch) {
        return fmt::format("{}, blocks {}, threads {}, sizes ({})", kernel_name(plan, launch.kernel), launch.blocks,
                           plan.kernels[launch.kernel].threads, fmt::join(launch.sizes, ", "));
      },
      [](const compiler::Gemm& gemm) {
        return fmt::format("library gemm of {}, m {}, n {}, k {}", name_of(gemm.dtype), gemm.m, gemm.n, gemm.k);
      },
      [](const compiler::LibraryCall& call) {
        return fmt::format("library {} of {}, m {}, n {}", compiler::lapack_name_of(call.routine), name_of(call.dtype),
                           call.m, call.n);
      },
      [](const compiler::Fill& fill) { return fmt::format("fill of {} bytes", fill.bytes); },
      [](const compiler::Check& check) { return check.demand; },
  };
  return fmt::format("{}: {}", safe_name(step), std::visit(describe, step.action));
}

std::string kernel_text(const compiler::Plan& plan, int kernel, Stage stage, const Target& target) {
  if (stage == Stage::loops) return ir::loop::to_string(plan.kernels[kernel]);
  const runtime::ForkDelay no_fork;
  std::string source = compiler::emit(plan.kernels[kernel], target, kernel_name(plan, kernel));
  if (stage == Stage::source) return source;
  if (target.is_gpu() && target.language != Target::Language::cuda)
    fail("OpenCL and WGSL have no assembly to show: each driver compiles the source");
  return target.is_gpu() ? runtime::compile_to_ptx(source, target) : compiler::compile_to_assembly(source, target);
}

/// A comment for each step, with each kernel under its first launch.
std::string steps_text(const compiler::Plan& plan, Stage stage, const Target& target) {
  std::string text;
  std::vector<bool> shown(plan.kernels.size());
  for (const compiler::Step& step : plan.steps) {
    if (!text.empty()) text += '\n';
    text += fmt::format("{} {}\n", comment_mark(stage, target), heading(plan, step));
    const auto* launch = std::get_if<compiler::Launch>(&step.action);
    if (launch == nullptr || shown[launch->kernel]) continue;
    shown[launch->kernel] = true;
    text += stage == Stage::tiles ? launch->tiles : kernel_text(plan, launch->kernel, stage, target);
    if (!text.ends_with('\n')) text += '\n';
  }
  return text;
}

std::vector<ir::HostView> host_views(const std::vector<Tensor>& tensors) {
  std::vector<ir::HostView> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) views.push_back({tensor.descriptor(), tensor.data()});
  return views;
}

void add_steps(PlanInfo& info, const compiler::Plan& plan) {
  info.identities.insert(info.identities.end(), plan.notes.begin(), plan.notes.end());
  for (const compiler::Step& step : plan.steps) {
    info.steps.push_back({kind_of(step), step.name, step.reason, step.flops, step.bytes});
    info.flops += step.flops;
    info.bytes += step.bytes;
  }
}

/// A function with examples of its inputs.
class Inspection {
 public:
  Inspection(const Function& function, const std::vector<InputExample>& inputs, std::string_view target)
      : function_(Function::Impl::of(function)), target_(runtime::target_named(target)) {
    for (const InputExample& input : inputs) {
      const auto* blocks = std::get_if<BlockSparse>(&input);
      formats_.push_back(blocks ? runtime::format_of(*blocks) : compiler::sparse::Format{std::get<Descriptor>(input)});
      descriptors_.push_back(formats_.back().descriptor);
      has_blocks_ = has_blocks_ || blocks != nullptr;
    }
    program_ = function_.trace(descriptors_);
    has_blocks_ = has_blocks_ || function_.gives_blocks();
  }

  std::string dump(Stage stage) const {
    if (stage == Stage::ir) return ir::to_string(program_);
    std::string text;
    for (const compiler::sparse::Phase& phase : plan().phases) {
      if (!phase.pairs && (stage != Stage::plan || !phase.plan.outputs.empty())) {
        text += stage == Stage::plan ? compiler::to_string(phase.plan) : steps_text(phase.plan, stage, target_);
        continue;
      }
      const std::string mark = stage == Stage::plan ? "" : fmt::format("{} ", comment_mark(stage, target_));
      for (const compiler::Step& step : phase.plan.steps)
        text += fmt::format("{}{}: {}\n", mark, safe_name(step), step.reason);
    }
    return text;
  }

  PlanInfo info() const { return info_of(plan()); }

  std::string explain() const {
    const compiler::sparse::BlockPlan planned = plan();
    if (!has_blocks_)
      return runtime::explanation(compiler::portraits_of(program_, function_.options()), info_of(planned));
    std::vector<runtime::BlockPortrait> portraits;
    const auto portray = [&](const std::string& name, const compiler::sparse::Format& format) {
      if (format.pattern) portraits.push_back({name, format.descriptor.dtype(), format.pattern.get()});
    };
    for (std::size_t n = 0; n < formats_.size(); ++n) portray(function_.input_name(n), formats_[n]);
    for (std::size_t n = 0; n < planned.outputs.size(); ++n) portray(fmt::format("result {}", n), planned.outputs[n]);
    return runtime::explanation(portraits, info_of(planned));
  }

 private:
  /// A dense plan is a single phase.
  compiler::sparse::BlockPlan plan() const {
    if (has_blocks_) return runtime::plan_with_blocks(function_, formats_, std::nullopt, target_);
    compiler::sparse::BlockPlan dense;
    dense.phases.push_back({function_.plan(descriptors_, std::nullopt, runtime::with_fallback(target_))});
    dense.workspace_bytes = dense.phases.front().plan.workspace_bytes;
    return dense;
  }

  PlanInfo info_of(const compiler::sparse::BlockPlan& plan) const {
    PlanInfo info;
    info.workspace_bytes = plan.workspace_bytes + plan.scratch_bytes;
    info.dense_flops = compiler::dense_flops(program_);
    for (const compiler::sparse::Phase& phase : plan.phases) add_steps(info, phase.plan);
    return info;
  }

  const Function::Impl& function_;
  Target target_;
  std::vector<compiler::sparse::Format> formats_;
  std::vector<Descriptor> descriptors_;
  ir::Program program_;
  bool has_blocks_ = false;
};

}  // namespace

std::string dump(const Function& function, const std::vector<InputExample>& inputs, Stage stage,
                 std::string_view target) {
  return Inspection(function, inputs, target).dump(stage);
}

PlanInfo plan(const Function& function, const std::vector<InputExample>& inputs, std::string_view target) {
  return Inspection(function, inputs, target).info();
}

std::string explain(const Function& function, const std::vector<InputExample>& inputs, std::string_view target) {
  return Inspection(function, inputs, target).explain();
}

std::string Function::dump(const std::vector<Descriptor>& inputs, Stage stage, std::string_view target) const {
  return tensorc::dump(*this, {inputs.begin(), inputs.end()}, stage, target);
}

PlanInfo Function::plan(const std::vector<Descriptor>& inputs, std::string_view target) const {
  return tensorc::plan(*this, {inputs.begin(), inputs.end()}, target);
}

std::string Function::explain(const std::vector<Descriptor>& inputs, std::string_view target) const {
  return tensorc::explain(*this, {inputs.begin(), inputs.end()}, target);
}

std::vector<Tensor> Function::interpret(Tensors inputs) const {
  const ir::Program program = impl_->trace(runtime::descriptors_of(inputs));
  std::vector<Tensor> on_host;
  for (const Tensor& input : inputs) {
    const Tensor moved = input.device() == Device::cpu() ? input : input.to(Device::cpu());
    const std::optional<BlockSparse> blocks = BlockSparse::of(moved);
    on_host.push_back(blocks ? blocks->to_dense() : moved);
  }
  std::vector<Tensor> results;
  for (const Descriptor& layout : runtime::result_descriptors(program)) results.push_back(Tensor::empty(layout));
  ir::interpret(program, host_views(on_host), host_views(results));
  return results;
}

}  // namespace tensorc
