#include "tests/support/streaming.hpp"

#include <algorithm>
#include <variant>

namespace tensorc::testing {

compiler::Target neon_target() { return compiler::cpu_target("aarch64-unknown-linux-gnu", "generic", "+neon", 4); }

compiler::Target eager_to_stream(compiler::Target target) {
  target.launch_seconds = 1;
  target.processors = 1;
  target.rates.batches.computing_time = 1e30;  // Or else small matrices would go through local memory.
  return target;
}

int streamed_steps(const compiler::Plan& plan) {
  return static_cast<int>(std::ranges::count_if(plan.steps, [](const compiler::Step& step) {
    const auto* launch = std::get_if<compiler::Launch>(&step.action);
    return launch != nullptr && !launch->tiles.empty();
  }));
}

std::vector<Executor> streaming_executors(const std::function<void(const Executor&, const compiler::Plan&)>& inspect) {
  std::vector<Executor> found = executors();
  std::erase_if(found, [](const Executor& executor) { return !executor.follow; });
  if (std::ranges::count(found, "avx2", &Executor::name) > 0) found.push_back(simulator("neon", neon_target()));
  for (Executor& executor : found) {
    executor.target = eager_to_stream(executor.target);
    executor.run = [plain = executor, inspect](const ir::Program& program, Executor::Views inputs,
                                               Executor::Views outputs, const Options& options) {
      const compiler::Plan plan = plan_of(program, inputs, outputs, plain.target, options);
      inspect(plain, plan);
      plain.follow(plan, plain.target, inputs, outputs);
    };
  }
  return found;
}

}  // namespace tensorc::testing
