// Programs of the shape that backward passes have: several sums of one recomputed matrix, along either axis or along
// the batch, with statistics from memory.

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <variant>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/support/programs.hpp"
#include "tests/support/streamed_checks.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

/// The gradients of attention over [h, i, j]. Only the scores and their gradient have the mask.
std::string attention_gradients(DType dtype, const std::string& mask = "", const std::string& bias = "") {
  const auto masked = [&](const char* name, const char* fill) {
    return mask.empty() ? fmt::format("{}[h, i, j]", name)
                        : fmt::format("where({}, {}[h, i, j], {})", mask, name, fill);
  };
  return fmt::format(
      "R = astype(Q @ K.mT, f32) / 8{bias}; S[h, i, j] = {scores}; P = exp(S - m) * (1 / z)\n"
      "D = sum(astype(G, f32) * astype(O, f32), -1, keepdims=True); U = P * (astype(G @ V.mT, f32) - D)\n"
      "T[h, i, j] = {gradient}; W = astype(T / 8, {dtype})\n"
      "W @ K, W.mT @ Q, astype(P, {dtype}).mT @ G{more}",
      fmt::arg("bias", bias.empty() ? "" : " + astype(B, f32)"), fmt::arg("scores", masked("R", "-inf")),
      fmt::arg("gradient", masked("U", "0")), fmt::arg("dtype", name_of(dtype)),
      fmt::arg("more", bias.empty() ? "" : ", " + bias));
}

Feeds saved(DType dtype, std::int64_t items, std::int64_t rows, std::int64_t columns, std::int64_t width) {
  const Feed of_rows{dense(dtype, {items, rows, width})};
  const Feed of_columns{dense(dtype, {items, columns, width})};
  const Descriptor statistic = dense(DType::f32, {items, rows, 1});
  return {{"Q", of_rows},
          {"G", of_rows},
          {"O", of_rows},
          {"K", of_columns},
          {"V", of_columns},
          {"m", {statistic}},
          {"z", {statistic, [](std::int64_t, double usual) { return 2 + usual; }}}};
}

Feeds documents(std::int64_t length, std::int64_t each) {
  return {{"d", {dense(DType::i32, {length}), [=](std::int64_t n, double) { return std::floor(n / each); }}}};
}

int steps_with(const compiler::Plan& plan, std::string_view text) {
  return static_cast<int>(std::ranges::count_if(plan.steps, [&](const compiler::Step& step) {
    const auto* launch = std::get_if<compiler::Launch>(&step.action);
    return launch != nullptr && launch->tiles.find(text) != std::string::npos;
  }));
}

/// Inputs of one type and shape, with a letter each.
Feeds alike(std::string_view names, DType dtype, const Shape& shape) {
  Feeds feeds;
  for (const char name : names) feeds.emplace(std::string(1, name), Feed{dense(dtype, shape)});
  return feeds;
}

/// On a CPU and on GPUs with and without pipelines, the workspace is within so many times the inputs.
void check_linear_memory(const std::string& text, const Feeds& feeds, std::int64_t times = 2) {
  std::int64_t given = 0;
  for (const Descriptor& input : descriptors_of(text, feeds)) given += input.size() * size_of(input.dtype());
  for (const compiler::Target& target : {avx512_target(), compiler::cuda_target(80), compiler::hopper_target()}) {
    INFO(text, " on ", target.architecture, ", ", to_string(Example{"Q", {feeds.at("Q").descriptor}}));
    CHECK(plan_for(text, feeds, target).workspace_bytes <= times * given);
  }
}

const std::string causal = "O = softmax(tril(Q @ K.mT / 8, fill=-inf), -1) @ V\n";
const std::string all_gradients = "vjp(O, Q, G), vjp(O, K, G), vjp(O, V, G)";
const std::string distances = "D[i, j] = sum[d]((Q[i, d] - K[j, d]) ** 2); O = exp(-D) @ V\n";
const std::string in_one_document = "(j <= i) & (d[i] == d[j])";

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("the gradients of attention are right under each kind of mask") {
    for (const DType dtype : {DType::f32, DType::bf16}) {
      for (const char* mask : {"", "j <= i", "(j <= i) & (i - j < 9)"})
        check_streamed(attention_gradients(dtype, mask), saved(dtype, 2, 37, 41, 8));
    }
    check_tile_kernels(attention_gradients(DType::f32, "j <= i"), saved(DType::f32, 2, 19, 21, 5));
  }

  TEST_CASE("a bias's gradient is summed over the items that share it") {
    const auto with_bias = [](DType dtype, std::int64_t items) {
      return saved(dtype, items, 21, 70, 8) + Feeds{{"B", {dense(dtype, {21, 70})}}};
    };
    check_tile_kernels(attention_gradients(DType::f32, "j <= i", "sum(T, 0)"), with_bias(DType::f32, 3));
    check_streamed(attention_gradients(DType::f32, "j <= i", "sum(T, 0)"), with_bias(DType::f32, 3));
    check_streamed(attention_gradients(DType::bf16, "", "astype(sum(T, 0), bf16)"), with_bias(DType::bf16, 3));
    check_streamed(attention_gradients(DType::f16, "", "astype(sum(T, 0).mT * 2, f16)"), with_bias(DType::f16, 11),
                   Sweeps::in_parts);
  }

  TEST_CASE("pipelines give the gradients of attention") {
    check_pipelines(attention_gradients(DType::bf16, "j <= i"), saved(DType::bf16, 1, 200, 200, 128));
    check_pipelines(attention_gradients(DType::f16, "(j <= i) & (i - j < 70)"), saved(DType::f16, 1, 331, 331, 16));
    check_pipelines(attention_gradients(DType::bf16, in_one_document),
                    saved(DType::bf16, 1, 520, 520, 16) + documents(520, 150));
    check_pipelines(attention_gradients(DType::bf16, "j <= i", "sum(T, 0)"),
                    saved(DType::bf16, 5, 136, 136, 16) + Feeds{{"B", {dense(DType::bf16, {136, 136})}}});
  }

  TEST_CASE("gradients are right for shared keys, for distances, and for sums too wide for one thread") {
    check_streamed(causal + all_gradients, alike("QG", DType::f32, {3, 19, 5}) + alike("KV", DType::f32, {1, 19, 5}));
    check_streamed(distances + all_gradients, alike("QK", DType::f32, {33, 3}) + alike("VG", DType::f32, {33, 6}));
    check_streamed(attention_gradients(DType::f32, "j <= i"), saved(DType::f32, 1, 20, 40, 100));
  }

  TEST_CASE("attention's backward pass is one sweep for the keys, one for the queries and one for a bias") {
    const Feeds feeds = saved(DType::bf16, 64, 4096, 4096, 128) + documents(4096, 500) +
                        Feeds{{"B", {dense(DType::bf16, {4096, 4096})}}};
    for (const compiler::Target& target : {avx512_target(), compiler::hopper_target()}) {
      const compiler::Plan masked = plan_for(attention_gradients(DType::bf16, in_one_document), feeds, target);
      CHECK(streamed_steps(masked) == 2);
      CHECK(steps_with(masked, "by a table") == 2);
      const compiler::Plan biased = plan_for(attention_gradients(DType::bf16, "", "sum(T, 0)"), feeds, target);
      CHECK(streamed_steps(biased) == 3);
      CHECK(steps_with(biased, "i in the run") == 1);
      if (target.is_gpu()) CHECK(std::ranges::count_if(biased.kernels, is_pipeline) == 3);
    }
  }

  TEST_CASE("a CPU's thread takes both sweeps of f32 as one, unless others would be idle") {
    const std::string text = attention_gradients(DType::f32, in_one_document);
    const auto sweeps = [&](std::int64_t items, int threads) {
      compiler::Target target = avx512_target();
      target.processors = threads;
      return streamed_steps(plan_for(text, saved(DType::f32, items, 4096, 4096, 64) + documents(4096, 500), target));
    };
    CHECK(sweeps(16, 8) == 1);
    CHECK(sweeps(1, 4) == 1);
    CHECK(sweeps(1, 64) == 2);
    const Feeds small = saved(DType::f32, 1, 150, 150, 19) + documents(150, 60);
    CHECK(steps_with(plan_for(text, small, eager_to_stream(avx2_target())), "dot[j]") == 1);
    check_streamed(text, small);
  }

  TEST_CASE("gradients of streamed programs need memory that is linear in the length") {
    for (const DType dtype : {DType::bf16, DType::f32}) {
      for (const std::int64_t width : {32, 80, 128})
        check_linear_memory(causal + all_gradients, alike("QKVG", dtype, {4, 16381, width}));
      const Feeds feeds = alike("QKVG", dtype, {4, 16384, 64});
      check_linear_memory("O = tril(sigmoid(Q @ K.mT / 8 - 8)) @ V\n" + all_gradients, feeds);
      check_linear_memory("O = softmax(50 * tanh(Q @ K.mT / 400), -1) @ V\n" + all_gradients, feeds);
      check_linear_memory(causal + all_gradients,
                          alike("QG", dtype, {2, 4, 16384, 64}) + alike("KV", dtype, {2, 1, 16384, 64}), 8);
    }
    check_linear_memory(causal + all_gradients, alike("QKVG", DType::f16, {4, 16384, 256}));
    check_linear_memory(distances + all_gradients, alike("QKVG", DType::f32, {32768, 16}));
  }

  TEST_CASE("so does that of a relative bias, a sum along diagonals") {
    const std::string text =
        "R = Q @ K.mT / 8; S[h, i, j] = where(j <= i, R[h, i, j] + B[h, i - j], -inf)\n"
        "O = softmax(S, -1) @ V; vjp(O, B, G), " +
        all_gradients;
    for (const DType dtype : {DType::bf16, DType::f32})
      check_linear_memory(text, alike("QKVG", dtype, {8, 8192, 64}) + alike("B", dtype, {8, 8192}), 4);
    for (const char* term : {"where(d + k < 530, S[d + k, k], 0)", "where(k >= d, S[k, k - d], 0)"}) {
      const std::string sum = fmt::format("S = tanh(Q @ K.mT); s[d < 200] = sum[k < 530]({}); s", term);
      const Feeds feeds = alike("QK", DType::f32, {530, 5});
      CHECK(steps_with(plan_for(sum, feeds, eager_to_stream(avx2_target())), "i in the run") == 1);
      check_streamed(sum, feeds);
      check_pipelines(sum, alike("QK", DType::bf16, {530, 16}));
    }
  }

  TEST_CASE("so does a Hessian-vector product through causal attention") {
    const std::string gradient = causal + "L = sum(astype(O, f32) ** 2); g = grad(L, Q)\n";
    for (const char* product : {"jvp(g, Q, U)", "grad(sum(g * U), Q)", "M = sum(g * U); grad(M, K), grad(M, V)"}) {
      for (const DType dtype : {DType::bf16, DType::f32}) {
        for (const std::int64_t width : {64, 128})
          check_linear_memory(gradient + product, alike("QKVU", dtype, {4, 16384, width}), 4);
      }
      check_streamed(gradient + product, alike("QKVU", DType::f64, {1, 18, 5}));
    }
  }

  TEST_CASE("a selection that is an activation gets no search for absent tiles") {
    const Feeds feeds = alike("HM", DType::f32, {600, 600}) + alike("V", DType::f32, {600, 8});
    const auto tables = [&](const char* text) {
      return steps_with(plan_for(text, feeds, eager_to_stream(avx2_target())), "by a table");
    };
    CHECK(tables("where(H <= 0, 0, tanh(H)) @ V") == 0);
    CHECK(tables("where(M <= 0, 0, tanh(H)) @ V") == 1);
  }

  TEST_CASE("a statistic that makes NaN of a hidden weight keeps its tiles in the sweep") {
    const std::string text =
        "R = Q @ K.mT; S[h, i, j] = where(d[i] == d[j], R[h, i, j], -inf); (exp(S - m) / z).mT @ G";
    const Feeds feeds = saved(DType::f32, 1, 520, 520, 5) + documents(520, 100);
    CHECK(steps_with(plan_for(text, feeds, eager_to_stream(compiler::cuda_target(90))), "by a table") == 1);
    check_streamed(text, feeds);
    check_streamed(text, with_element(feeds, "m", 300, -std::numeric_limits<double>::infinity()));
  }
}

}  // namespace tensorc::testing
