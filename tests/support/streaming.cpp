#include "tests/support/streaming.hpp"

#include <algorithm>
#include <string_view>
#include <variant>

namespace tensorc::testing {
namespace {

int steps_with_tiles(const compiler::Plan& plan, std::string_view text) {
  return static_cast<int>(std::ranges::count_if(plan.steps, [&](const compiler::Step& step) {
    const auto* launch = std::get_if<compiler::Launch>(&step.action);
    return launch != nullptr && step.reason.find("in tiles") != std::string::npos &&
           launch->tiles.find(text) != std::string::npos;
  }));
}

}  // namespace

compiler::Target neon_target() { return compiler::cpu_target("aarch64-unknown-linux-gnu", "generic", "+neon", 4); }

compiler::Target eager_to_stream(compiler::Target target, Sweeps sweeps) {
  const bool has_parts = sweeps == Sweeps::in_parts;
  // Parts need a kernel to merge them, and processors that are idle without them.
  target.launch_seconds = has_parts ? 0 : 1;
  target.processors = has_parts ? 24 : 1;
  compiler::Rates& rates = target.rates;
  rates.batches.computing_time = 1e30;  // Or else small matrices would go through local memory.
  if (has_parts) rates.bytes_per_second = rates.most_bytes_per_second = 1e15;
  constexpr double seconds_for_each = 0.01;  // Term of a generated sum, and element that the library moves.
  rates.kernels.load_wait_operations = seconds_for_each * rates.kernels.share_of_peak * target.peak_flops(4);
  rates.product_traffic = seconds_for_each * target.bytes_per_second() / 4;
  return target;
}

int streamed_steps(const compiler::Plan& plan) { return steps_with_tiles(plan, "for "); }

int steps_in_parts(const compiler::Plan& plan) { return steps_with_tiles(plan, ", parts "); }

std::vector<Executor> streaming_executors(const std::function<void(const Executor&, const compiler::Plan&)>& inspect,
                                          Sweeps sweeps) {
  std::vector<Executor> found = executors();
  if (std::ranges::count(found, "avx2", &Executor::name) > 0) found.push_back(simulator("neon", neon_target()));
  return with_targets(found, [=](const compiler::Target& target) { return eager_to_stream(target, sweeps); }, inspect);
}

}  // namespace tensorc::testing
