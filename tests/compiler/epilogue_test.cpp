// Products in tile kernels that store what is made of them.

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <variant>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/support/programs.hpp"
#include "tests/support/streamed_checks.hpp"

namespace tensorc::testing {
namespace {

/// Programs of the inputs that `layer` gives. Each is one tile kernel.
constexpr std::array epilogue_spellings{
    "X @ W.T",
    "maximum(X @ W.T + b, 0)",
    "G = X @ W.T; G * sigmoid(G) * (X @ U.T)",
    "H = X @ concat([W, U]).T; tanh(H[..., :COLUMNS]) * H[..., COLUMNS:]",
    "H = X @ W.T + b; H, maximum(H, 0)",
    "H = X @ W.T; tanh(H), H > 0.123",
    "H = tanh(X @ W.T); H, sum(H * H, -1), max(H, -1)",
    "R + tanh(X @ W.T) * R[..., :1]",
    "tanh(W @ X.mT)",
    "tanh(X @ W.T).mT",
    "transpose(reshape(tanh(X @ W.T), (3, -1, 2, HALF)), (0, 2, 1, 3))",
    "reshape(tanh(X @ W.T), -1)",
};

Feeds layer(DType dtype, std::int64_t rows, std::int64_t columns, std::int64_t width) {
  return {{"X", {dense(dtype, {3, rows, width})}},
          {"W", {dense(dtype, {columns, width})}},
          {"U", {dense(dtype, {columns, width})}},
          {"R", {dense(dtype, {3, rows, columns})}},
          {"b", {dense(dtype, {columns})}}};
}

std::string with_columns(std::string text, std::int64_t columns) {
  constexpr std::string_view half = "HALF";
  constexpr std::string_view all = "COLUMNS";
  for (const auto& [name, value] : {std::pair(half, columns / 2), {all, columns}}) {
    for (auto at = text.find(name); at != std::string::npos; at = text.find(name))
      text.replace(at, name.size(), std::to_string(value));
  }
  return text;
}

double flops_of_steps(const compiler::Plan& plan) {
  double flops = 0;
  for (const compiler::Step& step : plan.steps) flops += step.flops;
  return flops;
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("streamed epilogues are right however they are spelled") {
    for (const char* text : epilogue_spellings) {
      check_tile_kernels(with_columns(text, 18), layer(DType::f32, 7, 18, 9));
      check_streamed(with_columns(text, 38), layer(DType::f32, 13, 38, 21));
    }
  }

  TEST_CASE("streamed epilogues are right in each type, for wide products and in parts") {
    constexpr const char* gated = "G = X @ W.T + b; G * sigmoid(G) * (X @ U.T)";
    for (const DType dtype : {DType::bf16, DType::f16, DType::f32, DType::f64}) {
      check_streamed(gated, layer(dtype, 6, 17, 150));
      check_streamed(gated, layer(dtype, 3, 530, 8), Sweeps::in_parts);
    }
    check_streamed("H = tanh(X @ W.T); H, logsumexp(H, -1)", layer(DType::f32, 7, 600, 8), Sweeps::in_parts);
    check_streamed("logsumexp(X @ W.T, -1)", layer(DType::f32, 6, 17, 150));
    check_streamed(gated, with_element(layer(DType::f32, 6, 17, 10), "W", 31, std::nan("")));
  }

  TEST_CASE("streamed epilogues store no product") {
    constexpr std::int64_t side = 2048;
    for (const compiler::Target& target : {avx512_target(), compiler::cuda_target(90)}) {
      const Feeds feeds = layer(target.is_gpu() ? DType::bf16 : DType::f32, side, side, 64);
      for (const std::string text : std::span(epilogue_spellings).subspan(1)) {
        INFO("on ", target.architecture, ", ", text);
        const compiler::Plan plan = plan_for(with_columns(text, side), feeds, target);
        CHECK(streamed_steps(plan) == 1);
        CHECK(plan.workspace_bytes <= side * side / 2);
      }
    }
  }

  TEST_CASE("streamed epilogues leave plain products to the library, and keep what structure saves") {
    const Feeds feeds{{"A", {dense(DType::f32, {2048, 2048})}}, {"B", {dense(DType::f32, {2048, 2048})}}};
    for (const compiler::Target& target : {avx512_target(), compiler::cuda_target(90)}) {
      for (const std::string text : {"A @ B", "2 * (A @ B.T).T", "A @ B + A"})
        CHECK_MESSAGE(streamed_steps(plan_for(text, feeds, target)) == 0, text);
      const double whole = flops_of_steps(plan_for("A @ B", feeds, target));
      for (const std::string text : {"tanh(tril(A) @ B)", "tril(tanh(A @ B))", "tanh(A @ A.T)"}) {
        CHECK_MESSAGE(flops_of_steps(plan_for(text, feeds, target)) < 0.8 * whole, text);
      }
    }
  }

  TEST_CASE("streamed epilogues store the factor of the next product") {
    constexpr std::int64_t side = 2048;
    constexpr const char* text = "G = X @ W.T; (G * sigmoid(G) * (X @ U.T)) @ R[0].T";
    for (const compiler::Target& target : {avx512_target(), compiler::cuda_target(90)}) {
      const DType dtype = target.is_gpu() ? DType::bf16 : DType::f32;
      CHECK(plan_for(text, layer(dtype, side, side, 64), target).workspace_bytes <= 4 * side * side * size_of(dtype));
    }
    check_streamed("(tanh(X @ W.T) * 3) @ tanh(U @ X.mT)", layer(DType::f32, 20, 17, 80));
  }

  TEST_CASE("a factor that is a result anyway is stored once") {
    constexpr const char* text =
        "H = reshape(X, (8192, 1024)) @ U.mT + D[:, 0]; F = astype(reshape(H, (8, 1024, 4096)), f32);"
        "G = astype(F * erf(F), bf16); H, G, X + reshape(reshape(G, (8192, 4096)) @ D, (8, 1024, 1024)) / 64";
    const Descriptor weights = dense(DType::bf16, {4096, 1024});
    const Feeds feeds{{"X", {dense(DType::bf16, {8, 1024, 1024})}}, {"U", {weights}}, {"D", {weights}}};
    CHECK(plan_for(text, feeds, compiler::hopper_target()).workspace_bytes < 8192 * 4096 * 2);
  }

  TEST_CASE("streamed attention stores its heads side by side for the next product") {
    const auto text = [](std::int64_t length) {
      return fmt::format("reshape(transpose(softmax(Q @ K.mT, -1) @ V, (1, 0, 2)), ({}, -1)) @ W", length);
    };
    const Feeds large = heads(DType::bf16, 8192, 8192, 128, 128) + Feeds{{"W", {dense(DType::bf16, {256, 1024})}}};
    const compiler::Plan plan = plan_for(text(8192), large, compiler::cuda_target(90));
    CHECK(std::ranges::count(plan.steps, "an operand that has to be in memory", &compiler::Step::reason) == 0);
    check_streamed(text(20), heads(DType::f32, 20, 40, 8, 48) + Feeds{{"W", {dense(DType::f32, {96, 17})}}});
  }

  TEST_CASE("streamed layers do not compute a residual again") {
    std::string text = "H0 = X;";
    for (int n = 0; n < 6; ++n) {
      text += fmt::format("H{1} = H{0} + tanh(H{0} * rsqrt(sum(H{0} * H{0}, -1, keepdims=True)) @ W.T) @ U;", n, n + 1);
    }
    const Feeds feeds = layer(DType::f32, 512, 128, 32);
    const double products = 12 * 2.0 * 3 * 512 * 128 * 32;
    for (const compiler::Target& target : targets_of_each_kind())
      CHECK(flops_of_steps(plan_for(text + "H6", feeds, eager_to_stream(target))) < 1.2 * products);
    check_streamed(text + "H2", layer(DType::f32, 5, 40, 17));
  }

  TEST_CASE("streamed epilogues do not compute a wide product twice") {
    const Feeds feeds = layer(DType::f32, 1024, 1024, 1024);
    for (const compiler::Target& target : {avx512_target(), compiler::cuda_target(90)}) {
      const double once = flops_of_steps(plan_for("X @ W.T", feeds, target));
      for (const std::string text : {"softmax(X @ W.T, -1)", "H = X @ W.T; tanh(H), cumsum(H, -1)"})
        CHECK_MESSAGE(flops_of_steps(plan_for(text, feeds, target)) < 1.2 * once, text);
      CHECK(flops_of_steps(plan_for("H = tanh(X @ W.T); H @ U, H.mT @ U", feeds, target)) < 3.2 * once);
    }
  }
}

}  // namespace tensorc::testing
