// Programs of the shape that backward passes have: several sums of one recomputed matrix, along either axis or along
// the batch, with statistics from memory.

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <variant>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "tests/support/streamed_checks.hpp"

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
