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
#include "runtime/explanation.hpp"
#include "runtime/function_impl.hpp"
#include "runtime/targets.hpp"

namespace tensorc {
namespace {

using compiler::Target;
using StepKind = PlanInfo::Step::Kind;

StepKind kind_of(const compiler::Step& step) {
  return std::visit(
      Overloaded{[](const compiler::Launch&) { return StepKind::kernel; },
                 [](const compiler::Fill&) { return StepKind::fill; }, [](const auto&) { return StepKind::library; }},
      step.action);
}

std::string_view comment_mark(Stage stage, const Target& target) {
  if (stage == Stage::loops) return "#";
  if (target.is_gpu()) return "//";
  if (stage == Stage::source) return ";";
  return target.triple.starts_with("x86") ? "#" : "//";
}

std::string kernel_name(const compiler::Plan& plan, int kernel) {
  return plan.kernels.size() == 1 ? runtime::kernel_entry : fmt::format("{}_{}", runtime::kernel_entry, kernel);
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
      [](const compiler::Factorization& call) {
        return fmt::format("library potrf of {}, n {}", name_of(call.dtype), call.n);
      },
      [](const compiler::Solve& call) {
        return fmt::format("library trsm of {}, n {}, m {}", name_of(call.dtype), call.n, call.m);
      },
      [](const compiler::Fill& fill) { return fmt::format("fill of {} bytes", fill.bytes); },
  };
  // A name may be the user's, and must stay inside its comment.
  std::string name = step.name;
  std::erase_if(name, [](unsigned char c) { return c < ' ' || c == '\\'; });
  return fmt::format("{}: {}", name, std::visit(describe, step.action));
}

std::string kernel_text(const compiler::Plan& plan, int kernel, Stage stage, const Target& target) {
  if (stage == Stage::loops) return ir::loop::to_string(plan.kernels[kernel]);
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
    text += kernel_text(plan, launch->kernel, stage, target);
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

}  // namespace

std::string Function::dump(const std::vector<Descriptor>& inputs, Stage stage, std::string_view target) const {
  const Target machine = runtime::target_named(target);
  if (stage == Stage::ir) return ir::to_string(impl_->trace(inputs));
  const compiler::Plan plan = impl_->plan(inputs, std::nullopt, machine);
  return stage == Stage::plan ? compiler::to_string(plan) : steps_text(plan, stage, machine);
}

PlanInfo Function::plan(const std::vector<Descriptor>& inputs, std::string_view target) const {
  const compiler::Plan plan = impl_->plan(inputs, std::nullopt, runtime::target_named(target));
  PlanInfo info;
  info.workspace_bytes = plan.workspace_bytes;
  info.dense_flops = compiler::dense_flops(impl_->trace(inputs));
  for (const compiler::Step& step : plan.steps) {
    info.steps.push_back({kind_of(step), step.name, step.reason, step.flops, step.bytes});
    info.flops += step.flops;
    info.bytes += step.bytes;
  }
  return info;
}

std::string Function::explain(const std::vector<Descriptor>& inputs, std::string_view target) const {
  return runtime::explanation(compiler::portraits_of(impl_->trace(inputs), impl_->options()), plan(inputs, target));
}

std::vector<Tensor> Function::interpret(Tensors inputs) const {
  const ir::Program program = impl_->trace(runtime::descriptors_of(inputs));
  std::vector<Tensor> on_host;
  for (const Tensor& input : inputs) {
    on_host.push_back(input.device() == Device::cpu() ? input : input.to(Device::cpu()));
  }
  std::vector<Tensor> results;
  for (const Descriptor& layout : runtime::result_descriptors(program)) results.push_back(Tensor::empty(layout));
  ir::interpret(program, host_views(on_host), host_views(results));
  return results;
}

}  // namespace tensorc
