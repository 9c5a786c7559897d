// Random programs that can be streamed. They take the same settings as those of random_test.cpp.

#include <map>
#include <string>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/random_program.hpp"
#include "tests/support/random_sweeps.hpp"
#include "tests/support/streaming.hpp"

namespace tensorc::testing {

TEST_SUITE("compiler") {
  TEST_CASE("streamed random programs agree with the interpreter") {
    struct Count {
      int tried = 0;
      int streamed = 0;
      int in_parts = 0;
    };
    std::map<std::string, Count> counts;
    const auto count_steps = [&](const Executor& executor, const compiler::Plan& plan) {
      Count& count = counts[executor.name];
      ++count.tried;
      count.streamed += streamed_steps(plan) > 0 ? 1 : 0;
      count.in_parts += steps_in_parts(plan) > 0 ? 1 : 0;
    };
    const std::vector<Executor> whole = streaming_executors(count_steps);
    const std::vector<Executor> in_parts = streaming_executors(count_steps, Sweeps::in_parts);
    for (const std::uint64_t seed : seeds(40)) {
      INFO("TENSORC_TEST_SEED=", seed);
      const Trial trial(random_sweep(seed));
      for (const Executor& executor : seed % 2 == 0 ? whole : in_parts) trial.check(executor);
    }
    for (const auto& [name, count] : counts) {
      fmt::print("{} of {} programs are streamed on {}, {} in parts\n", count.streamed, count.tried, name,
                 count.in_parts);
      CHECK(2 * count.streamed >= count.tried - 3);
    }
  }

  TEST_CASE("streamed random backward passes agree with the interpreter") {
    int streamed = 0;
    const auto count_steps = [&](const Executor&, const compiler::Plan& plan) { streamed += streamed_steps(plan); };
    const std::vector<Executor> whole = streaming_executors(count_steps);
    const std::vector<Executor> in_parts = streaming_executors(count_steps, Sweeps::in_parts);
    const auto all = seeds(8);
    for (const std::uint64_t seed : all) {
      INFO("TENSORC_TEST_SEED=", seed);
      const Trial trial(random_backward_sweep(seed));
      for (const Executor& executor : seed % 2 == 0 ? whole : in_parts) trial.check(executor);
    }
    if (all.size() >= 8) CHECK(streamed >= std::ssize(all) * std::ssize(whole));
  }

  TEST_CASE("streamed products are right among all the other ops") {
    int streamed = 0;
    const std::vector<Executor> eager =
        streaming_executors([&](const Executor&, const compiler::Plan& plan) { streamed += streamed_steps(plan); });
    const auto all = seeds(300);
    for (const std::uint64_t seed : all) {
      const Example example = random_example(seed);
      if (streamed_steps(plan_of(example.text, example.inputs, eager_to_stream(avx2_target()), example.options)) == 0)
        continue;
      INFO("TENSORC_TEST_SEED=", seed);
      const Trial trial(example);
      for (const Executor& executor : eager) trial.check(executor);
    }
    fmt::print("{} tile kernels among other ops\n", streamed);
    if (all.size() >= 300) CHECK(streamed > 0);
  }
}

}  // namespace tensorc::testing
