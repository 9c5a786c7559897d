#include <doctest/doctest.h>

#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

std::size_t step_count(std::string_view text, const std::vector<Descriptor>& inputs, const compiler::Target& target) {
  return plan_of(text, inputs, target).steps.size();
}

constexpr std::string_view normalised =
    "m = mean(X, -1, True); r = rsqrt(mean((X - m) ** 2, -1, True) + 1); (X - m) * r, m, r";

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("a kernel stores the statistics of its rows on its way") {
    for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)}) {
      CHECK(step_count(normalised, {f32({4096, 1000})}, target) == 1);
      CHECK(step_count("m = max(X, 1, True); m, log(sum(exp(X - m), 1, True))", {f32({4096, 1000})}, target) == 1);
      CHECK(step_count("s = sum(X, 2); reshape(X / s[..., None], (4096, 100)), s", {f32({64, 64, 100})}, target) == 1);
    }
  }

  TEST_CASE("by-products are right") {
    for (const Descriptor& x :
         {f32({70, 33}), f32({3, 130, 5}), f32({300, 200}, {1, 300}), Descriptor(DType::bf16, {67, 129})})
      check_against_interpreter(std::string(normalised), {x});
    for (const char* text : {
             "m = max(X, 0); X - m, m",
             "m = max(X, 1, True); m, sum(X - m, 1)",
             "m = sum(X, 1, True); Y = X - m; Z = (X * m) @ W; Y * sum(Z), m",
             "m = sum(X, 1, True); Y = X - m; (Y @ W) * m, sum(X * X, 1, True) * X + cumsum(m, 0)",
             "m = sum(X, 1); X * m[:, None] + m[::-1, None], m",
             "m = sum(X, 1); (X * m[:, None])[5:], m",
         }) {
      const bool has_matrix = std::string_view(text).find('W') != std::string_view::npos;
      check_against_interpreter(text,
                                has_matrix ? std::vector{f32({140, 90}), f32({90, 40})} : std::vector{f32({140, 90})});
    }
  }

  TEST_CASE("a product reads a narrower copy that is a result anyway") {
    const std::vector<Descriptor> inputs{f32({2048, 2048}), {DType::bf16, {2048, 2048}}};
    CHECK(step_count("H = astype(W, bf16); H, H @ X", inputs, compiler::cuda_target(90)) == 2);
  }
}

}  // namespace tensorc::testing
