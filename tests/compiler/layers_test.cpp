// Gradients of several layers, in which tile kernels and ordinary ones take turns.

#include <set>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/emit/emit.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

TEST_SUITE("compiler") {
  TEST_CASE("equal layers get equal kernels") {
    std::string text = "X0 = X\n";
    std::vector<Descriptor> inputs{f32({512, 256})};
    const auto distinct_kernels = [&](int from, int to) {
      for (int n = from; n < to; ++n) {
        text += fmt::format("Y{0} = X{0} @ W{0}\nX{1} = (tanh(Y{0}) * Y{0} + b{0}) * exp(X{0}) + X{0}\n", n, n + 1);
        inputs.insert(inputs.end(), {f32({256, 256}), f32({256})});
      }
      const compiler::Target target = compiler::cuda_target(80);
      std::set<std::string> sources;
      for (const auto& kernel : plan_of(text + fmt::format("X{}", to), inputs, target).kernels)
        sources.insert(compiler::emit(kernel, target, "kernel"));
      return sources.size();
    };
    const std::size_t of_three = distinct_kernels(0, 3);
    CHECK(distinct_kernels(3, 12) == of_three);
  }

  TEST_CASE("the gradient of a bias on attention's values stores no scores") {
    const Descriptor heads(DType::bf16, {64, 197, 12, 64});
    const char* text = R"(
        first = Q; second = K; third = G; biased = V + b
        P = softmax(astype(einsum('bihd,bjhd->bhij', Q, K), f32) / 8, -1)
        y = sum(astype(einsum('bhij,bjhd->bihd', astype(P, bf16), biased) * G, f32))
        grad(y, V), grad(y, b))";
    const std::vector<Descriptor> inputs{heads, heads, heads, heads, {DType::bf16, {12, 64}}};
    CHECK(plan_of(text, inputs, compiler::hopper_target()).workspace_bytes < 64 * 12 * 197 * 197 * 2);
  }
}

}  // namespace
}  // namespace tensorc::testing
