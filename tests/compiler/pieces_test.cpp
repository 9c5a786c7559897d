// Products of f32 as pieces of bf16, as they are planned for sm_90a.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "tests/support/host_array.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/streaming.hpp"

namespace tensorc::testing {
namespace {

bool has_pieces(const compiler::Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const compiler::Step& step) {
    const auto* launch = std::get_if<compiler::Launch>(&step.action);
    return launch != nullptr && launch->tiles.find("in pieces") != std::string::npos;
  });
}

/// Gives element (i, j) of the left factor or of the right one from a number in [-1, 1] that has all 24 bits.
using Entry = std::function<double(bool is_left, std::int64_t i, std::int64_t j, double usual)>;

/// Each element of A @ B is within `units` of 2^-24 times the sum of its terms' sizes, or is the same inf or NaN.
void check_in_pieces(const Entry& entry, double units) {
  constexpr std::int64_t m = 66;
  constexpr std::int64_t n = 59;
  constexpr std::int64_t k = 165;
  const std::vector inputs{f32({m, k}), f32({k, n})};
  Random random(3);
  std::vector<HostArray> arrays(inputs.begin(), inputs.end());
  for (const bool is_left : {true, false}) {
    HostArray& array = arrays[is_left ? 0 : 1];
    const std::int64_t length = array.descriptor().shape()[1];
    for (std::int64_t at = 0; at < array.size(); ++at) {
      const double usual = static_cast<double>(random.between(-(1 << 24), 1 << 24)) * 0x1p-24;
      array.set(at, ir::convert(entry(is_left, at / length, at % length, usual), DType::f32));
    }
  }
  compiler::Target target = compiler::hopper_target();
  target.processors = 1;
  target.launch_seconds = 0;
  target.rates.flops_per_second /= 1e4;
  target.rates.tiles.gpu.by_pieces = {0.01, 0};
  const compiler::Plan plan = plan_of("A @ B", inputs, target);
  REQUIRE(has_pieces(plan));
  for (const Executor& executor : executors()) {
    if (executor.name != "sm_90" && executor.target.pipeline_bytes == 0) continue;
    std::vector<HostArray> result;
    result.emplace_back(f32({m, n}));
    executor.follow(plan, target, views_of(arrays), views_of(result));
    int wrong = 0;
    for (std::int64_t at = 0; at < m * n; ++at) {
      double sum = 0;
      double size = 0;
      for (std::int64_t l = 0; l < k; ++l) {
        const double term =
            std::get<double>(arrays[0].get(at / n * k + l)) * std::get<double>(arrays[1].get(l * n + at % n));
        sum += term;
        size += std::abs(term);
      }
      const double got = std::get<double>(result[0].get(at));
      const double bound = units * (size * 0x1p-24 + std::numeric_limits<float>::denorm_min());
      if (std::isfinite(sum) ? !(std::abs(got - sum) <= bound) : got != sum && !(std::isnan(got) && std::isnan(sum)))
        ++wrong;
    }
    CHECK_MESSAGE(wrong == 0, executor.name);
  }
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("products in pieces have the accuracy of f32, at any scale") {
    check_in_pieces([](bool, std::int64_t, std::int64_t, double usual) { return usual; }, 2);
    check_in_pieces([](bool, std::int64_t, std::int64_t, double usual) { return std::abs(usual); }, 6);
    // Integers whose sums f32 holds are exact.
    check_in_pieces([](bool is_left, std::int64_t, std::int64_t,
                       double usual) { return std::round(usual * (is_left ? 70000 : 1.4)); },
                    0);
    // Subnormal factors, and subnormal results.
    check_in_pieces(
        [](bool is_left, std::int64_t, std::int64_t, double usual) { return usual * (is_left ? 1e-39 : 1e20); }, 2);
    check_in_pieces([](bool, std::int64_t, std::int64_t, double usual) { return usual * 1e-20; }, 2);
  }

  TEST_CASE("products in pieces are right for inf, NaN and values near the end of the range") {
    check_in_pieces(
        [](bool is_left, std::int64_t i, std::int64_t j, double usual) {
          constexpr double inf = std::numeric_limits<double>::infinity();
          if (is_left)
            return i == 3 && j == 7 ? inf : i == 9 && j == 100 ? std::nan("") : i == 65 ? usual * 3.4e38 : usual;
          return i == 7 && j == 5 ? 0 : i == 164 && j == 58 ? -inf : usual / 256;
        },
        8);
  }

  TEST_CASE("a large product of f32 goes in pieces on sm_90a, unless it is strict or may use TF32") {
    const std::vector inputs{f32({4096, 4096}), f32({4096, 4096})};
    const compiler::Target target = compiler::hopper_target();
    CHECK(has_pieces(plan_of("A @ B", inputs, target)));
    CHECK(!has_pieces(plan_of("A @ B", inputs, target, {.strict = true})));
    CHECK(!has_pieces(plan_of("A @ B", inputs, target, {.tf32 = true})));
    CHECK(!has_pieces(plan_of("A @ B", inputs, compiler::cuda_target(90))));
    CHECK(!has_pieces(plan_of("A @ B", {f32({4096, 32}), f32({32, 4096})}, target)));
  }
}

}  // namespace tensorc::testing
