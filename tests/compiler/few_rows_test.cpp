// Sweeps with few rows: those that are shared out along their columns, and those whose rows are several axes.

#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <variant>

#include <doctest/doctest.h>

#include "tests/support/programs.hpp"
#include "tests/support/streamed_checks.hpp"

namespace tensorc::testing {
namespace {

/// Eight heads of queries attend to two of keys.
constexpr std::array grouped_spellings{
    "A[b, h < 8, j, d] = K[b, h // 4, j, d]; B[b, h < 8, j, d] = V[b, h // 4, j, d]; softmax(Q @ A.mT, -1) @ B",
    "A[b, h < 8, j, d] = K[b, h % 2, j, d]; B[b, h < 8, j, d] = V[b, h % 2, j, d]; softmax(Q @ A.mT, -1) @ B",
    "P = softmax(reshape(Q, (2, 2, 4, -1, 16)) @ K[:, :, None].mT, -1); reshape(P @ V[:, :, None], (2, 8, -1, 16))",
    "S[b, h, i, j] = sum[d](Q[b, h, i, d] * K[b, h // 4, j, d]);"
    "T[b, h, i, j] = where(j < L[b] + i, S[b, h, i, j] - astype(h * j, f32) / 900, -inf); P = softmax(T, -1);"
    "R[b, i, h, e] = sum[j](astype(P[b, h, i, j], f32) * V[b, h // 4, j, e])",
};

Feeds grouped_heads(DType dtype, std::int64_t queries, std::int64_t keys) {
  return {{"Q", {dense(dtype, {2, 8, queries, 16})}},
          {"K", {dense(dtype, {2, 2, keys, 16})}},
          {"V", {dense(dtype, {2, 2, keys, 16})}},
          {"L", {dense(DType::i32, {2}), [=](std::int64_t n, double) { return keys / (1 + 4 * n); }}}};
}

std::string first_line_of_tiles(const compiler::Plan& plan) {
  for (const compiler::Step& step : plan.steps) {
    const auto* launch = std::get_if<compiler::Launch>(&step.action);
    if (launch != nullptr && !launch->tiles.empty()) return launch->tiles.substr(0, launch->tiles.find('\n'));
  }
  return "";
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("streamed heads that share their keys are rows of one tile") {
    for (const std::string text : grouped_spellings) {
      for (const std::int64_t queries : {1, 3}) {
        INFO(text);
        const compiler::Plan plan =
            plan_for(text, grouped_heads(DType::f32, queries, 70), eager_to_stream(avx512_target()));
        CHECK(first_line_of_tiles(plan) == "for i < 4, tiles of j < " + std::to_string(4 * queries));
        check_streamed(text, grouped_heads(DType::f32, queries, 70));
      }
    }
    check_streamed(grouped_spellings[0], grouped_heads(DType::bf16, 2, 530), Sweeps::in_parts);
  }

  TEST_CASE("streamed decoding on a GPU reads the keys and values once, and merges its parts") {
    const Feeds feeds{{"Q", {dense(DType::bf16, {8, 32, 1, 128})}},
                      {"K", {dense(DType::bf16, {8, 8, 16384, 128})}},
                      {"V", {dense(DType::bf16, {8, 8, 16384, 128})}}};
    const compiler::Plan plan = plan_for(
        "A[b, h < 32, j, d] = K[b, h // 4, j, d]; B[b, h < 32, j, d] = V[b, h // 4, j, d]; softmax(Q @ A.mT, -1) @ B",
        feeds, compiler::cuda_target(90));
    CHECK(plan.steps.size() == 2);
    CHECK(first_line_of_tiles(plan).starts_with("for i < 64, tiles of j < 4, parts"));
    CHECK(plan.workspace_bytes < 8 << 20);
  }

  TEST_CASE("streamed attention over short sequences goes before a kernel for small matrices") {
    const Feed sequences{dense(DType::f32, {1024, 64, 32})};
    const compiler::Plan plan =
        plan_for("softmax(Q @ K.mT, -1) @ V", {{"Q", sequences}, {"K", sequences}, {"V", sequences}}, avx512_target());
    CHECK(plan.steps.size() == 1);
    CHECK(streamed_steps(plan) == 1);
  }

  TEST_CASE("streamed losses over a large vocabulary store no logits") {
    const Feeds feeds{{"H", {dense(DType::bf16, {8192, 2048})}},
                      {"W", {dense(DType::bf16, {128256, 2048})}},
                      {"y", {dense(DType::i64, {8192})}}};
    const compiler::Plan plan =
        plan_for("S = astype(H @ W.T, f32); z = logsumexp(S, -1); r[i] = z[i] - S[i, y[i] % 128256]; mean(r)", feeds,
                 compiler::cuda_target(90));
    CHECK(streamed_steps(plan) == 1);
    CHECK(plan.workspace_bytes < 8 << 20);
  }

  TEST_CASE("streamed parts merge into what one sweep gives") {
    const Feeds feeds = heads(DType::f32, 5, 600, 6, 3) +
                        Feeds{{"L", {dense(DType::i32, {2}), [](std::int64_t n, double) { return 70 * n; }}}};
    for (const char* text : {
             "softmax(Q @ K.mT * 9, -1) @ V",
             "S = Q @ K.mT; (softmax(S, -1) - softmax(-2 * S, -1)) @ V + Q[..., :3], logsumexp(S, -1), min(S, -1)",
             "sigmoid(Q @ K.mT) @ V",
             "S = Q @ K.mT; var(S, -1), argmax(S, -1), argmin(sign(S), -1)",
             // Some parts see nothing, and in some rows all do.
             "softmax(tril(Q @ K.mT, -2, fill=-inf), -1) @ V",
             "softmax(triu(Q @ K.mT, 597, fill=-inf), -1) @ V",
             "argmax(triu(Q @ K.mT, 597, fill=-inf), -1)",
             "S = Q @ K.mT; T[b, i, j] = where(j < L[b], S[b, i, j], -inf); softmax(T, -1) @ V, logsumexp(T, -1)",
             "S = Q @ K.mT; M[b, i < 5, j < 600] = j < L[b]; where(M, softmax(where(M, S, -inf), -1), 0) @ V",
         })
      check_streamed(text, feeds, Sweeps::in_parts);
    for (const DType dtype : {DType::bf16, DType::f16, DType::f64})
      check_streamed("softmax(Q @ K.mT, -1) @ V", heads(dtype, 18, 530, 8, 8), Sweeps::in_parts);
  }

  TEST_CASE("streamed parts take huge scores, inf and NaN as the written order does") {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const Feeds feeds = heads(DType::f32, 4, 520, 5, 2) + Feeds{{"B", {dense(DType::f32, {4, 520})}}};
    for (const double value : {infinity, -infinity, std::nan(""), 3e38, 500.0}) {
      check_streamed("S = Q @ K.mT + B; softmax(S, -1) @ V, logsumexp(S, -1), argmax(S, -1)",
                     with_element(feeds, "B", 300, value, 700), Sweeps::in_parts);
    }
  }

  TEST_CASE("streamed products with few rows are as accurate when they are long") {
    // The first term is so much the greatest that a plain sum would round the others away.
    const Feeds feeds{{"Q", {dense(DType::f32, {4, 5}), [](std::int64_t, double) { return 1; }}},
                      {"K", {dense(DType::f32, {20000, 5}), [](std::int64_t n, double) { return n < 5 ? 0 : -3.9; }}},
                      {"V", {dense(DType::f32, {20000, 2}), [](std::int64_t, double) { return 1; }}}};
    check_streamed("exp(Q @ K.T) @ V", feeds);
  }
}

}  // namespace tensorc::testing
