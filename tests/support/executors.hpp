#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compiler/plan/plan.hpp"
#include "compiler/target.hpp"
#include "ir/tensor/interpret.hpp"
#include "tensorc/options.hpp"

namespace tensorc::testing {

/// One way to run a program on tensors in host memory, with any layouts.
struct Executor {
  using Views = std::span<const ir::HostView>;

  std::string name;
  std::function<void(const ir::Program& program, Views inputs, Views outputs, const Options& options)> run;
  /// If set, it is not tried on other programs.
  bool (*takes)(const ir::Program& program) = nullptr;
  /// If it compiles plans: its target, and how it takes the steps of one for that target or for a variant of it.
  compiler::Target target{};
  std::function<void(const compiler::Plan& plan, const compiler::Target& target, Views inputs, Views outputs)> follow{};
};

compiler::Plan plan_of(const ir::Program& program, Executor::Views inputs, Executor::Views outputs,
                       const compiler::Target& target, const Options& options);

/// Compiles for a target, and takes the plan's steps on the host.
Executor simulator(std::string name, const compiler::Target& target);

/// Simulators of the plans for "avx2", "avx512", "sm_90" and "small_gpu", then the real "cpu" and, with a GPU, "cuda".
/// TENSORC_TEST_EXECUTOR, a list of names with commas, chooses among those and "opencl"; none of them may be missing.
/// "wgsl" simulates the plans for WebGPU. "webgpu" runs them, and is there only when named: see webgpu.hpp.
const std::vector<Executor>& executors();

/// Those that compile plans, each for a variant of its target. `inspect` sees every plan.
std::vector<Executor> with_targets(std::vector<Executor> found,
                                   const std::function<compiler::Target(compiler::Target)>& variant,
                                   const std::function<void(const Executor&, const compiler::Plan&)>& inspect);

}  // namespace tensorc::testing
