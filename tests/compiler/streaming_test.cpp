// Reductions of matrices that are never stored.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "tests/support/streamed_checks.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

constexpr const char* full_attention = "softmax(Q @ K.mT / 4, -1) @ V";
constexpr const char* causal_attention = "softmax(tril(Q @ K.mT / 4, fill=-inf), -1) @ V";
constexpr double infinite = std::numeric_limits<double>::infinity();

/// Programs of the inputs that `sequences` gives.
constexpr std::array attention_spellings{
    full_attention,
    causal_attention,
    "S = Q @ K.mT; E = exp(S - max(S, -1, keepdims=True)); (E / sum(E, -1, keepdims=True)) @ V",
    "S = Q @ K.mT; E = exp(S - max(S, -1, keepdims=True)); E @ V / sum(E, -1, keepdims=True)",
    "S = Q @ K.mT; E = exp((S - max(S, -1, keepdims=True)) * 0.3); E @ V * (1 / sum(E, -1))[..., None]",
    "S = Q @ K.mT; M = max(S, -1, keepdims=True); exp(S - (M + log(sum(exp(S - M), -1, keepdims=True)))) @ V",
    "S = Q @ K.mT; E = exp(min(S, -1, keepdims=True) - S); E @ V / sum(E, -1, keepdims=True)",
    "E = exp(Q @ K.mT); E / sum(E, -1, keepdims=True) @ V",
    "(V.mT @ softmax(K @ Q.mT, -2)).mT",
    "softmax((Q * 0.5) @ (K / 3).mT * s, -1) @ (2 * V) * s",
    "softmax(-(Q @ K.mT), -1) @ V + V",
    "softmax(5 * tanh(Q @ K.mT / 5), -1) @ V",
    "astype(softmax(astype(Q @ K.mT, f32), -1), f16) @ astype(V, f16)",
    "P = softmax(einsum('bihd,bjhd->bhij', X, Y), -1); einsum('bhij,bjhd->bihd', P, Y)",
    "P = softmax(einsum('bihd,bjhd->jibh', X, Y), 0); einsum('jibh,bjhd->hdbi', P, Y)",
    "R[h < 4, j, d] = K[h // 2, j, d]; softmax(concat([Q, -Q]) @ R.mT, -1) @ R",
    "A = Q * cos(K[0]) + concat([-Q[..., 4:], Q[..., :4]], -1) * sin(K[0]);"
    "B = K * cos(Q[0]) + concat([-K[..., 4:], K[..., :4]], -1) * sin(Q[0]); softmax(A @ B.mT, -1) @ V",
    "softmax(Q @ K.mT + K @ Q.mT, -1) @ V",
    "softmax(Q @ K.mT, -1) @ V @ concat([K[0, :8], K[1, :8]], 1)",
    "P = softmax(Q @ K.mT, -1); P @ V, P @ K",
    "softmax(B, -1) @ V",
    "softmax(concat([Q @ K.mT, V[..., :1]], -1), -1)[..., :-1] @ V",
    "softmax(concat([V[..., :3], tril(Q @ K.mT, fill=-inf)], -1), -1)[..., 3:] @ V",
    "(softmax(Q @ K.mT, -1) - softmax(K @ Q.mT, -1)) @ V",
    "S = Q @ K.mT; T[b, i, j] = S[b, i, j] - astype(abs(i - j), f32) / 8; softmax(T, -1) @ V",
};

constexpr std::array mask_spellings{
    "softmax(triu(tril(Q @ K.mT, fill=-inf), -20, fill=-inf), -1) @ V",
    "softmax(triu(Q @ K.mT, fill=-inf), -1) @ V",
    "softmax(tril(Q @ K.mT, fill=-1e9), -1) @ V",
    "S = Q @ K.mT; T[b, i, j] = where(abs(i - j) < 9, S[b, i, j], -inf); softmax(T, -1) @ V",
    "S = Q @ K.mT; T[b, i, j] = where((j <= i) | (j < 11), S[b, i, j], -inf); softmax(T, -1) @ V",
    "S = Q @ K.mT; T[b, i, j] = where(j // 16 <= i // 16, S[b, i, j], -inf); softmax(T, -1) @ V",
    "S = Q @ K.mT; T[b, i, j] = where(3 * j > 2 * i + 5 * b - 9, S[b, i, j], -inf); softmax(T, -1) @ V",
    "S = Q @ K.mT; T[b, i, j] = where(D[i] == D[j], S[b, i, j], -inf); softmax(T, -1) @ V",
    "S = Q @ K.mT; T[b, i, j] = where((D[i] == D[j]) & (j <= i), S[b, i, j], -inf); softmax(T, -1) @ V",
    "S = Q @ K.mT; T[b, i, j] = where(j < L[b], S[b, i, j], -inf); softmax(T, -1) @ V",
    "softmax(where(M, Q @ K.mT, -inf), -1) @ V",
    "softmax(where(~M, -inf, Q @ K.mT) / 3, -1) @ V",
    "softmax(Q @ K.mT + B, -1) @ V",
    "softmax(Q @ K.mT + maximum(B, -3.4028234e38), -1) @ V",
    "where(M, softmax(where(M, Q @ K.mT, -inf), -1), 0) @ V",
    "(softmax(Q @ K.mT, -1) * M) @ V",
    "tril(softmax(Q @ K.mT, -1)) @ V",
};

constexpr std::array other_spellings{
    "sigmoid(Q @ K.mT - 2) @ V",
    "tril(maximum(Q @ K.mT, 0) ** 2) @ V",
    "S = Q @ K.mT; M = max(S, -1, keepdims=True); M + log(sum(exp(S - M), -1, keepdims=True))",
    "S = Q @ K.mT; P = softmax(S, -1); sum(P * S, -1), max(S, -1)",
    "min(sqrt(sum((Q[:, :, None] - K[:, None]) ** 2, -1)) + Q @ V.mT, -1)",
    "max(Q @ K.mT, 1)",
    "T = sqrt(sum((Q[:, :, None, :3] - K[:, None, :, :3]) ** 2, -1)); min(T, 1), min(T, 2)",
    "sum(sigmoid(Q @ K.mT)), max(Q @ V.mT, (1, 2))",
    "logsumexp(concat([Q @ K.mT, Q @ V.mT], -1), -1)",
    "S = Q @ K.mT; astype(sum(S > 0.1234567, -1), i32), any(S > 1.7654321, -1), all(S < 1.7654321, -1)",
    "argmin(sum(K * K, -1)[:, None] - 2 * Q @ K.mT, -1)",
    "S = Q @ K.mT; argmax(S, 1), max(S, 1)",
    "argmax(tril(Q @ K.mT, -3, fill=-inf), -1)",
    "argmin(where(M, sign(Q) @ sign(K).mT, inf), -1)",
    "S = Q @ K.mT; var(S + 100, -1), std(tril(S), -1), sum(S * S, -1)",
    "logsumexp(tril(Q @ K.mT, fill=-inf), -1)",
    "exp(log_softmax(Q @ K.mT, -1)) @ V",
    "softmax(Q @ K.mT, -2) @ V",
    "exp(-sum((Q[:, :, None] - K[:, None]) ** 2, -1)) @ V",
    "exp(Q @ K.mT) @ V[0, :, 0]",
    "sum(tanh(Q @ K.mT) * B.T[0, :, None], -1)",
};

/// Two sequences. Documents, lengths and masks each leave out whole tiles, cut through some and leave some whole.
Feeds sequences(std::int64_t length, DType dtype = DType::f32) {
  const auto is_seen = [length](std::int64_t n) { return n % length <= n / length / 2 + length / 4; };
  return heads(dtype, length, length, 8, 8) +
         Feeds{{"X", {dense(dtype, {2, length, 2, 6})}},
               {"Y", {dense(dtype, {2, length, 2, 6})}},
               {"s", {dense(dtype, {})}},
               {"D", {dense(DType::i32, {length}), [=](std::int64_t n, double) { return 5 * n / (2 * length); }}},
               {"L", {dense(DType::i32, {2}), [=](std::int64_t n, double) { return n == 0 ? length / 3 : length; }}},
               {"M", {dense(DType::boolean, {length, length}), [=](std::int64_t n, double) { return is_seen(n); }}},
               {"B", {dense(dtype, {length, length}), [=](std::int64_t n, double usual) {
                        return is_seen(n) || n < length ? usual : -infinite;
                      }}}};
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("streamed programs need a workspace that is linear in the length") {
    constexpr std::int64_t length = 4096;
    const auto check = [](const std::string& text) {
      for (compiler::Target target : targets_of_each_kind()) {
        target.processors = 4;  // Two sequences have rows enough for these.
        const Feeds feeds = sequences(length);
        INFO("on ", target.architecture, ", ", to_string(Example{text, descriptors_of(text, feeds)}));
        compiler::Plan plan;
        CHECK_NOTHROW(plan = plan_for(text, feeds, target));
        CHECK(plan.workspace_bytes <= 512 * length);
      }
    };
    std::ranges::for_each(attention_spellings, check);
    std::ranges::for_each(mask_spellings, check);
    std::ranges::for_each(other_spellings, check);
  }

  TEST_CASE("streamed programs are right in the tile IR") {
    const auto check = [](const char* text) { check_tile_kernels(text, sequences(20)); };
    std::ranges::for_each(attention_spellings, check);
    std::ranges::for_each(mask_spellings, check);
    std::ranges::for_each(other_spellings, check);
  }

  TEST_CASE("streamed attention is right in each type, for lengths and widths that no tile divides") {
    for (const DType dtype : {DType::bf16, DType::f16, DType::f32, DType::f64}) {
      check_streamed(full_attention, heads(dtype, 32, 64, 16, 16));
      check_streamed(full_attention, heads(dtype, 19, 70, 9, 5));
      check_streamed(causal_attention, heads(dtype, 133, 133, 24, 8));
    }
  }

  TEST_CASE("streamed attention is right however it is spelled") {
    for (const char* text : attention_spellings) check_streamed(text, sequences(35));
  }

  TEST_CASE("streamed attention is right under masks") {
    for (const char* text : mask_spellings) check_streamed(text, sequences(70));
  }

  TEST_CASE("streamed sums and extremes of other kinds are right") {
    for (const char* text : other_spellings) check_streamed(text, sequences(35));
  }

  TEST_CASE("streamed kernels walk the tiles that a table gives for a mask from data") {
    constexpr std::int64_t rows = 18;
    constexpr std::int64_t columns = 530;
    // The last row sees nothing.
    const auto is_seen = [](std::int64_t n) {
      return n / columns < rows - 1 && n % columns > 70 + n / columns && n % columns / 130 != 2;
    };
    for (const DType dtype : {DType::bf16, DType::f32}) {
      const Feeds feeds =
          heads(dtype, rows, columns, 8, 8) +
          Feeds{{"D", {dense(DType::i32, {columns}), [](std::int64_t n, double) { return n / 150; }}},
                {"L", {dense(DType::i32, {2}), [](std::int64_t n, double) { return 200 * n; }}},
                {"M", {dense(DType::boolean, {rows, columns}), [=](std::int64_t n, double) { return is_seen(n); }}},
                {"B", {dense(dtype, {columns}), [=](std::int64_t n, double usual) {
                         return is_seen(n) ? usual : -infinite;
                       }}}};
      for (const char* text :
           {"softmax(where(D[140:158, None] == D, Q @ K.mT, -inf), -1) @ V",
            "S = Q @ K.mT; T[b, i, j] = where(j < L[b], S[b, i, j], -inf); softmax(T, -1) @ V",
            "softmax(tril(where(M, Q @ K.mT, -inf), 450, fill=-inf), -1) @ V",
            "where(M, softmax(where(M, Q @ K.mT, -inf), -1), 0) @ V", "softmax(Q @ K.mT + B, -1) @ V"}) {
        check_streamed(text, feeds);
        const compiler::Plan plan = plan_for(text, feeds, eager_to_stream(compiler::cuda_target(90)));
        CHECK_MESSAGE(
            std::get<compiler::Launch>(plan.steps.back().action).tiles.find("by a table") != std::string::npos,
            std::string(text));
      }
    }
  }

  TEST_CASE("streamed kernels read inputs of any layout") {
    for (const DType dtype : {DType::f16, DType::f32}) {
      for (const Strides& strides :
           std::vector<Strides>{{320, 1, 40}, {700, 17, 2}, {320, -8, 1}, {-320, 8, -1}, {0, 12, 1}, {8, 0, 1}}) {
        const Feed feed{{dtype, {2, 37, 8}, strides, strides[0] == 0 ? 0 : 64}};
        check_streamed(causal_attention, {{"Q", feed}, {"K", feed}, {"V", feed}});
      }
    }
  }

  TEST_CASE("streamed rows that are wholly masked are NaN in a softmax, and 0 once that is masked too") {
    for (const DType dtype : {DType::bf16, DType::f32}) {
      const Feeds feeds = heads(dtype, 70, 70, 8, 8);
      check_streamed("softmax(tril(Q @ K.mT, -3, fill=-inf), -1) @ V", feeds);
      check_streamed("softmax(triu(Q @ K.mT, 66, fill=-inf), -1) @ V", feeds);
      check_streamed("tril(softmax(tril(Q @ K.mT, -40, fill=-inf), -1), -40) @ V", feeds);
      check_streamed(
          "S = tril(Q @ K.mT, -3, fill=-inf); T = S - max(S, -1, keepdims=True); exp(T - log(sum(exp(T), -1, "
          "keepdims=True))) @ V",
          feeds);
      check_streamed("max(tril(Q @ K.mT, -40, fill=-inf), -1)", feeds);
    }
  }

  TEST_CASE("streamed masks hide what they select away, and nothing else") {
    Feeds feeds = heads(DType::f32, 9, 40, 8, 8);
    // The first two rows see nothing.
    feeds.emplace(
        "M", Feed{dense(DType::boolean, {9, 40}), [](std::int64_t n, double usual) { return n >= 80 && usual > 0; }});
    check_streamed(
        "S = Q @ K.mT; E = where(M, exp(S - max(S, -1, keepdims=True)), 0); E / sum(E, -1, keepdims=True) @ V", feeds);
    check_streamed("S = Q @ K.mT - 200; exp(where(M, S, -inf) - max(S, -1, keepdims=True)) @ V", feeds);
    check_streamed("S = Q @ K.mT; T = where(M, S, -inf); exp(where(M, S - max(T, -1, keepdims=True), -inf)) @ V",
                   feeds);
    check_streamed(
        "S = Q @ K.mT; E = exp(where(M, S - max(S, -1, keepdims=True), -inf)); E / sum(E, -1, keepdims=True) @ V",
        feeds);
    check_streamed("P = softmax(Q @ K.mT, -1); R[b, i, e] = sum[j](where(j <= i + 20, P[b, i, j] * V[b, j, e], 0))",
                   with_element(feeds, "V", 8 * 29, std::nan("")));
    feeds.at("M").descriptor = dense(DType::boolean, {9, 20});
    check_streamed(
        "S = Q @ K.mT; T[b, i, j < 40] = where(j < 20, where(M[i, j], S[b, i, j], -inf), -inf); softmax(T, -1) @ V",
        feeds);
  }

  TEST_CASE("streamed masks do not hide a NaN in another factor") {
    constexpr std::int64_t columns = 530;
    const auto is_seen = [](std::int64_t n, double) { return n % columns < 100; };
    const Feeds feeds =
        heads(DType::f32, 9, columns, 8, 8) +
        Feeds{{"M", {dense(DType::boolean, {9, columns}), is_seen}}, {"W", {dense(DType::f32, {9, columns})}}};
    for (const char* text :
         {"(where(M, softmax(Q @ K.mT, -1), 0) * W) @ V", "(softmax(where(M, Q @ K.mT, -inf), -1) * W) @ V",
          "sum(where(M, softmax(where(M, Q @ K.mT, -inf), -1), 0) * W, -1)",
          "where(M, softmax(where(M, Q @ K.mT, -inf), -1) * W, 0) @ V"}) {
      // One is in a tile that the mask cuts through, and one in a tile that it leaves out.
      check_streamed(text, with_element(feeds, "W", 101, std::nan(""), 5 * columns + 300));
    }
  }

  TEST_CASE("streamed derivatives of attention take one sweep") {
    constexpr const char* text =
        "P = softmax(Q @ K.mT, -1); T = V @ K.mT + Q @ V.mT; D = P * (T - sum(P * T, -1, keepdims=True));"
        "P @ V, D @ V + P @ K";
    for (const DType dtype : {DType::bf16, DType::f32}) {
      check_streamed(text, sequences(70, dtype));
      for (const compiler::Target& target : {avx512_target(), compiler::cuda_target(90)}) {
        const compiler::Plan plan = plan_for(text, heads(dtype, 16384, 16384, 32, 32), target);
        CHECK(streamed_steps(plan) == 1);
      }
    }
  }

  TEST_CASE("streamed deviations from a mean do not cancel") {
    // T is a large number and a little more, and V is far from 0 too. The mean is exact, since the weights are equal.
    constexpr std::int64_t columns = 256;
    const Feeds feeds{
        {"Q", {dense(DType::f32, {20, 5}), [](std::int64_t, double) { return 0; }}},
        {"A", {dense(DType::f32, {20, 5}), [](std::int64_t, double) { return 1; }}},
        {"K",
         {dense(DType::f32, {columns, 5}), [](std::int64_t n, double) { return 2048 + (n / 5 % 2 == 0 ? 1 : -1); }}},
        {"V", {dense(DType::f32, {columns, 3}), [](std::int64_t n, double usual) { return n / 3 % 2 + usual / 4; }}}};
    check_streamed("P = softmax(Q @ K.T, -1); T = A @ K.T; (P * (T - sum(P * T, -1, keepdims=True))) @ V", feeds);
    for (const std::int64_t rows : {4, 70}) {
      for (const std::string scores :
           {"9 * Q @ K.mT", "tril(Q @ K.mT, 100, fill=-inf)", "tril(Q @ K.mT, -2, fill=-inf)"}) {
        check_streamed("P = softmax(" + scores + ", -1); T = Q @ V.mT; (P * (sum(P * T, -1, keepdims=True) - T)) @ V",
                       heads(DType::f32, rows, 150, 8, 8));
      }
    }
  }

  TEST_CASE("streamed kernels do not both compute a product that is compared with its maximum") {
    constexpr const char* text = "S = Q @ K.mT; astype(S == max(S, -1, keepdims=True), f32) @ V";
    for (const compiler::Target& target : targets_of_each_kind())
      CHECK(plan_for(text, sequences(2048), eager_to_stream(target)).workspace_bytes >= 2 * 4 * 2048 * 2048);
    check_streamed(text, sequences(35));
  }

  TEST_CASE("streamed attention takes huge scores, inf and NaN as the written order does") {
    for (const DType dtype : {DType::bf16, DType::f32}) {
      const Feeds plain = heads(dtype, 9, 70, 8, 8) + Feeds{{"B", {dense(dtype, {9, 70})}}};
      constexpr const char* biased = "softmax(Q @ K.mT + B, -1) @ V";
      for (const double value : {infinite, -infinite, std::nan(""), 3e38, 500.0}) {
        check_streamed(biased, with_element(plain, "B", 3, value, 139));
      }
      for (const double least : {-infinite, -3.38e38, -1e30}) {
        Feeds masked = plain;
        masked.at("B").element = [=](std::int64_t n, double usual) { return n % 70 < 66 || n < 70 ? least : usual; };
        check_streamed(biased, masked);
        check_streamed("softmax((Q @ K.mT + B) * 0.3, -1) @ V", masked);
      }
      for (const char* name : {"Q", "K", "V"})
        check_streamed(full_attention, with_element(plain, name, 21, std::nan("")));
      check_streamed("S = sign(Q) @ sign(K).mT * 1.1e30; (softmax(S, -1) - softmax(-S, -1)) @ V", plain);
      check_streamed("S = sign(Q) @ sign(K).mT * 1.1e30; softmax(S, -2) @ V", heads(dtype, 17, 18, 8, 8));
      check_streamed("softmax(sign(Q) @ sign(K).mT * 1024, -1) @ V", plain);
      check_streamed("softmax(sign(Q) @ sign(K).mT * 1e30, -1) @ V", plain);
      check_streamed("softmax(tril(Q @ K.mT, 40, fill=-inf), -1) @ V", with_element(plain, "K", 8 * 45, std::nan("")));
    }
  }

  TEST_CASE("streamed sums are as accurate when they are long") {
    // The first term is so much the greatest that a plain sum would round the others away.
    constexpr std::int64_t columns = 6000;
    const Feeds feeds{
        {"Q", {dense(DType::f32, {8, 5}), [](std::int64_t, double) { return 1; }}},
        {"K", {dense(DType::f32, {columns, 5}), [](std::int64_t n, double) { return n < 5 ? 0 : -3.8; }}}};
    check_streamed("sum(exp(Q @ K.T), -1)", feeds);
    check_streamed("exp(logsumexp(Q @ K.T, -1))", feeds);
    const Feeds rising = with_element(heads(DType::f32, 8, 600, 5, 2), "K", 2000, 40);
    check_streamed("logsumexp(Q @ K.mT, -1)", rising);
    check_streamed("sum(exp(abs(Q) @ K.mT), -1)", with_element(rising, "K", 7, infinite));
  }

  TEST_CASE("nothing is streamed under the option strict") {
    for (const compiler::Target& usual : targets_of_each_kind()) {
      const compiler::Target target = eager_to_stream(usual);
      CHECK(streamed_steps(plan_for(causal_attention, sequences(2048), target)) == 1);
      CHECK(streamed_steps(plan_for(causal_attention, sequences(2048), target, {.strict = true})) == 0);
    }
  }

  TEST_CASE("streamed kernels do not compute a matrix again that is stored as a result") {
    constexpr const char* text = "S = Q @ K.mT; softmax(S + K @ Q.mT, -1) @ V, S";
    for (const compiler::Target& target : targets_of_each_kind()) {
      const compiler::Plan plan = plan_for(text, sequences(2048), eager_to_stream(target));
      INFO(target.architecture);
      CHECK(plan.workspace_bytes <= 512 * 2048);
      const std::string tiles = std::get<compiler::Launch>(plan.steps.back().action).tiles;
      CHECK(tiles.find("S[i, j, k]") != std::string::npos);
      CHECK(tiles.find("dot[l]") == tiles.rfind("dot[l]"));
    }
    check_streamed(text, sequences(35));
  }
}

}  // namespace tensorc::testing
