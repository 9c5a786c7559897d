// Triangular, banded and symmetric products in tile kernels.

#include <array>
#include <string>

#include <doctest/doctest.h>

#include "tests/support/programs.hpp"
#include "tests/support/streamed_checks.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

constexpr std::array masked_results{
    "tril(A @ B.mT)",
    "triu(tanh(A @ B), 3, fill=-inf)",
    "triu(tril(A @ B, 9), -20)",
    "P = A @ B; R[b, i, j] = where(j < i, P[b, i, j], B[b, j, i])",
    "A @ A.mT",
    "tanh(A.mT @ A)",
    "G = A @ A.mT; 2 * (G @ G) - G",
    "A @ A.mT + B",
    "cumsum(tril(A @ B), -1)",
};

constexpr std::array masked_terms{
    "tril(A) @ B",          "A @ triu(B, 2)",      "tril(A) @ tril(B)",          "tril(A).mT @ tril(B, -1)",
    "tril(tril(A).mT @ B)", "tril(A, -9) @ B + A", "triu(tril(A, 11), -14) @ B", "tril(A) @ tril(A).mT",
};

Feeds squares(DType dtype, std::int64_t count, std::int64_t side) {
  return {{"A", {dense(dtype, {count, side, side})}}, {"B", {dense(dtype, {count, side, side})}}};
}

/// All that the results do not depend on is NaN.
void check_with_poison(const std::string& text, const Feeds& feeds, bool only_on_gpus) {
  const Trial trial(Example{text, descriptors_of(text, feeds)});
  const auto is_streamed = [&](const Executor& executor, const compiler::Plan& plan) {
    if (executor.target.is_gpu() || !only_on_gpus) CHECK_MESSAGE(streamed_steps(plan) > 0, text, " on ", executor.name);
  };
  for (const Executor& executor : streaming_executors(is_streamed)) trial.check(executor);
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("streamed products are right where only a part of the result counts") {
    for (const std::string text : masked_results) check_with_poison(text, squares(DType::f32, 2, 45), false);
    for (const DType dtype : {DType::bf16, DType::f64}) {
      for (const std::string text : {"tril(A @ B.mT)", "A @ A.mT"})
        check_with_poison(text, squares(dtype, 1, 136), false);
    }
  }

  TEST_CASE("streamed products are right where only some terms count") {
    for (const std::string text : masked_terms) check_with_poison(text, squares(DType::f32, 2, 45), true);
    for (const std::string text : {"tril(A) @ B", "tril(A) @ tril(B)"})
      check_with_poison(text, squares(DType::bf16, 1, 136), true);
  }

  TEST_CASE("streamed triangles on a GPU are one kernel that does half the work, with no copy") {
    for (const std::int64_t side : {512, 1024, 2048, 8192}) {
      const Feeds feeds = squares(DType::bf16, 1, side);
      // The library's boxes are a little faster once its launches no longer count.
      compiler::Target target = compiler::hopper_target();
      target.has_blas = side <= 2048;
      for (const std::string text : {"tril(A) @ B", "A @ triu(B)", "tril(A) @ tril(B)", "A @ A.mT", "tril(A @ B.mT)"}) {
        INFO(text, " with a side of ", side);
        const compiler::Plan plan = plan_for(text, feeds, target);
        CHECK(streamed_steps(plan) == 1);
        CHECK(plan.workspace_bytes == 0);
        CHECK(plan.steps.front().flops < 1.1 * static_cast<double>(side * side * side));
      }
    }
  }
}

}  // namespace tensorc::testing
