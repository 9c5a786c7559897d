// Random programs that can be streamed. They take the same settings as those of random_test.cpp.

#include <map>
#include <string>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/support/random.hpp"
#include "tests/support/random_sweeps.hpp"
#include "tests/support/streaming.hpp"

namespace tensorc::testing {

TEST_SUITE("compiler") {
  TEST_CASE("streamed random programs agree with the interpreter") {
    struct Count {
      int tried = 0;
      int streamed = 0;
    };
    std::map<std::string, Count> counts;
    const std::vector<Executor> eager = streaming_executors([&](const Executor& executor, const compiler::Plan& plan) {
      ++counts[executor.name].tried;
      counts[executor.name].streamed += streamed_steps(plan) > 0 ? 1 : 0;
    });
    for (const std::uint64_t seed : seeds(25)) {
      INFO("TENSORC_TEST_SEED=", seed);
      const Trial trial(random_sweep(seed));
      for (const Executor& executor : eager) trial.check(executor);
    }
    for (const auto& [name, count] : counts) {
      fmt::print("{} of {} programs are streamed on {}\n", count.streamed, count.tried, name);
      CHECK(2 * count.streamed >= count.tried - 3);
    }
  }
}

}  // namespace tensorc::testing
