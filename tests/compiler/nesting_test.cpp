// What a kernel computes on its way instead of reading it: scans, and short reductions that it has to repeat.

#include <array>

#include <doctest/doctest.h>

#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

std::size_t steps_on_gpu(std::string_view text, const std::vector<Descriptor>& inputs) {
  return plan_of(text, inputs, compiler::cuda_target(90)).steps.size();
}

constexpr std::array programs_with_scans{
    "mean(exp(cumsum(A / 9, -1)), -1) + B[:, 0]",
    "B * exp(A / 9 - cumsum(A / 9, -1))",
    "cumsum(A[:, ::-1], -1)[:, ::-1] * B",
    "s = cumsum(abs(A), -1); s / s[:, -1:] + B",
    "s = cumsum(A, -1); s[:, 3:] - s[:, :-3] + B[:, 3:]",
    "cumsum(cumsum(A, -1) * B, -1)",
    "sum(cumsum(softmax(A, -1), -1) * B, -1)",
    "softmax(cumsum(A, -1) - cumsum(B, -1), -1)",
    "max(recurrence(sigmoid(A), B), -1)",
};

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("a scan of rows is computed in the kernel that reads it") {
    const std::vector inputs(2, f32({20000, 300}));
    for (const char* text : programs_with_scans) {
      INFO(std::string_view(text));
      CHECK(steps_on_gpu(text, inputs) == 1);
      const compiler::Plan plan = plan_of(text, inputs, avx2_target());
      CHECK(plan.steps.front().reason.ends_with("with a scan inside"));
    }
  }

  TEST_CASE("a scan is stored if it is long, runs across memory, or has rows that several rows read") {
    CHECK(steps_on_gpu("exp(cumsum(A, -1))", {f32({2000, 100000})}) == 2);
    CHECK(steps_on_gpu("exp(cumsum(A, 0))", {f32({100, 200000})}) == 2);
    CHECK(steps_on_gpu("s = cumsum(A, -1); s[1:] * s[:-1]", {f32({20000, 300})}) == 2);
    CHECK(steps_on_gpu("cumsum(A, -1) * B[:, None]", {f32({2000, 300}), f32({64, 300})}) == 2);
  }

  TEST_CASE("scans inside other kernels are right") {
    for (const char* text : programs_with_scans) {
      for (const Descriptor& x : {f32({9, 301}), f32({37, 24}), Descriptor(DType::f64, {3, 72})})
        check_against_interpreter(text, {x, x});
    }
    check_against_interpreter("where(A > 0, cumsum(astype(A > 0, i32), -1), -1)", {f32({5, 1100})});
    check_against_interpreter("astype(cumsum(A, -1), f32) * 3", {Descriptor(DType::bf16, {6, 80})});
  }

  TEST_CASE("a GPU computes the length of a small vector once for all of its components") {
    const char* text = "d[i, j, k] = X[N[i, j] % 500, k] - X[i, k]; sum(d / (sum(d * d, -1, True) + 1), 1)";
    CHECK(steps_on_gpu(text, {f32({300000, 3}), Descriptor(DType::i32, {300000, 32})}) == 1);
    check_against_interpreter(text, {f32({500, 3}), Descriptor(DType::i32, {500, 20})});
  }

  TEST_CASE("a small kernel on a GPU repeats a short sum rather than wait for a launch") {
    const char* text = "exp(sum(A, -1)[:, None] - sum(B, -1))";
    CHECK(steps_on_gpu(text, {f32({100, 4}), f32({150, 4})}) == 1);
    CHECK(steps_on_gpu(text, {f32({10000, 4}), f32({15000, 4})}) > 1);
    check_against_interpreter(text, {f32({100, 4}), f32({150, 4})});
  }
}

}  // namespace tensorc::testing
