// Gradients of several layers, in which tile kernels and ordinary ones take turns.

#include <vector>

#include <doctest/doctest.h>

#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

TEST_SUITE("compiler") {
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
