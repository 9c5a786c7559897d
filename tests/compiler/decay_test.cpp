// A sum over a triangle stays linear in its length under a decay.

#include <algorithm>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/parse/parse.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {
namespace {

// Over 300 steps s falls by thousands, so exp(s) and exp(-s) are out of range.
const std::vector<std::string> decayed_sums{
    "s = cumsum(-abs(a) * 4, 1); tril(exp(s[..., None] - s[:, None]) * (Q @ K.mT)) @ V",
    "s = cumsum(-abs(a) / 64, 1); (exp(tril(s[..., None] - s[:, None], fill=-inf)) * (Q @ K.mT)) @ V",
    "s = cumsum(abs(a) / 16, 1); tril((Q @ K.mT) * exp((s[:, None] - s[..., None]) / 2), -1).mT @ V",
    R"(g = 1 / (1 + abs(a[:, 0]) / 32)
       D[h, i, j] = where(j <= i, g[h] ** (i - j) * sum[d](Q[h, i, d] * K[h, j, d]), 0); D @ V)",
    R"(s = cumsum(-abs(K) / 8, 1)
       O[h, i, e] = sum[j, d](where(j < i, Q[h, i, d] * exp(s[h, i, d] - s[h, j, d]) * K[h, j, d] * V[h, j, e], 0)))",
    "c = cumprod(1 - abs(a) / 4096, 1); triu(c[:, None] / c[..., None]) @ V",
    "c = cumprod(1 - abs(a) / 64, 1); tril(Q @ K.mT * c[..., None] / c[:, None]) @ V",
    "s = cumsum(-abs(a) / 64, 1); tril(Q @ K.mT / exp(s[:, None] - s[..., None]), 5) @ V",
    "s = cumsum(-abs(a), 1); tril(Q[:, 70:] @ K.mT * exp(s[:, 70:, None] - s[:, None]), 70) @ V",
    "s = cumsum(-abs(a) / 8, 1); where(a[:, None] > 0, tril(Q @ K.mT * exp(s[..., None] - s[:, None])), 0) @ V",
    "g = 1 / (1 + abs(a[:, 0])); P = Q @ K.mT; D[h, i, j] = where(j > i, g[h] ** (j - i - 1) * P[h, i, j], 0); D @ V",
    R"(P = Q @ K.mT
       D[h, i, j] = where(j >= i - 70, exp(abs(a[h, 0]) * astype(i - j, f32) / 64) * P[h, i, j], 0); D @ V)",
    "P = Q @ K.mT; D[h, i, j] = where(j <= i, exp(-astype(abs(j - i), f32) / 8) * P[h, i, j], 0); D @ V",
    R"(s = cumsum(-abs(a), 1); A = tril(Q @ K.mT * exp(s[..., None] - s[:, None]))
       A / maximum(abs(sum(A, -1, True)), 1) @ V)",
    // In these the exponent is no difference of one function, and each of its two sides is out of range.
    "s = cumsum(-abs(a) * 4, 1); t = s + abs(a) * 4; tril(Q @ K.mT * exp(t[..., None] - s[:, None]), -1) @ V",
    "s = cumsum(-abs(a) * 4, 1); t = s + abs(a) * 4; triu(Q @ K.mT * exp(t[:, None] - s[..., None]), 1) @ V",
    R"(s = cumsum(-abs(a), 1); gate = a + 200; peak = abs(a) + 200
       (Q @ K.mT * exp(tril(s[..., None] - s[:, None] + gate[:, None], fill=-inf) - peak[..., None])) @ V)",
};

std::vector<Descriptor> inputs_of(const std::string& text, std::int64_t length, std::int64_t width,
                                  DType dtype = DType::f32) {
  std::vector<Descriptor> inputs;
  for (const std::string& name : compiler::parse(text).inputs)
    inputs.push_back(name == "a" ? f32({2, length}) : Descriptor(dtype, {2, length, width}));
  return inputs;
}

double flops_in(const compiler::Plan& plan) {
  double flops = 0;
  for (const compiler::Step& step : plan.steps) flops += step.flops;
  return flops;
}

bool has_recurrence(const compiler::Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const compiler::Step& step) {
    return step.name != "c" && step.reason.starts_with("a scan of tuples");
  });
}

/// A sum over a triangle of any shape, with some factors that tie its two sides.
Example random_triangle(std::uint64_t seed) {
  Random random(seed);
  const std::int64_t rows = random.among<std::int64_t>({192, 257, 301});
  const std::int64_t columns = random.among({rows, rows, rows + 45, rows - 33});
  const bool is_lower = random.among({true, false});
  const std::string mask = fmt::format("j {} i + {}", is_lower ? "<=" : ">=", random.among({0, 0, -1, 1, 7, -40, 45}));
  std::string term = "P[h, i, j]";
  for (int count = random.among({1, 1, 2}); count > 0; --count) {
    const char* const factor = random.among(
        {" * exp((s[h, i] - s[h, j]) * {0})", " / exp((s[h, j] - s[h, i]) * {0})", " * exp((t[h, i] - s[h, j]) * {0})",
         " * exp((s[h, i] - s[h, j]) * {0} + a[h, j])", " * exp((s[h, i] - s[h, j]) * {0} - a[h, i] + 1)",
         " * g[h] ** astype((i - j) * {0} + 2, f32)", " * exp((s[h, i] - s[h, j]) * g[h] * {0})",
         " * (E[h, i] / E[h, j])", " / (1 + abs(a[h, j])) * a[h, i]"});
    term += fmt::format(fmt::runtime(factor), is_lower ? 1 : -1);
  }
  term = fmt::format(fmt::runtime(random.among({"{}", "{}", "where(a[h, j] > 0, {}, 0)", "where(a[h, i] > 0, {}, 0)"})),
                     term);
  const std::string text = fmt::format(
      "s = cumsum(-abs(a) / 64, 1); t = s + a / 8; g = 1 - abs(a[:, 0]) / 128; E = exp(s); P = Q @ K.mT\n"
      "D[h, i < {}, j < {}] = where({}, {}, 0); D @ V",
      rows, columns, mask, term);
  return {.text = text,
          .inputs = {f32({2, 400}), f32({2, rows, 2}), f32({2, columns, 2}), f32({2, columns, 3})},
          .seed = seed};
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("a decay keeps work and workspace linear in the length") {
    for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)}) {
      for (const std::string& text : decayed_sums) {
        INFO(text, " on ", target.architecture);
        // No position takes more than it would among 1,024, however many there are.
        for (const std::int64_t length : {1 << 14, 1 << 18}) {
          const compiler::Plan plan = plan_of(text, inputs_of(text, length, 64), target);
          CHECK(flops_in(plan) / static_cast<double>(2 * length) < 1024 * 4 * 64);
          CHECK(plan.workspace_bytes / (2 * length) < 1024 * 8);
        }
      }
    }
  }

  TEST_CASE("a decayed sum is right in chunks, which need not divide it") {
    for (const std::string& text : decayed_sums) {
      for (const std::int64_t length : {256, 301}) {
        CHECK_MESSAGE(has_recurrence(plan_of(text, inputs_of(text, length, 2), scaled_down(avx2_target()))), text);
        check_against_interpreter(text, inputs_of(text, length, 2));
      }
    }
  }

  TEST_CASE("a decay may be rounded to the type of the products") {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      const std::string text =
          "s = cumsum(-abs(a) / 64, 1); D = exp(tril(s[..., None] - s[:, None], fill=-inf))\n"
          "(astype(D, " +
          std::string(name_of(dtype)) + ") * (Q @ K.mT)) @ V";
      for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)})
        CHECK(has_recurrence(plan_of(text, inputs_of(text, 8192, 128, dtype), target)));
      check_against_interpreter(text, inputs_of(text, 301, 2, dtype));
    }
  }

  TEST_CASE("a whole term may be rounded to the type of the products") {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      const std::string text =
          "s = cumsum(-abs(a) / 64, 1); A = astype(Q @ K.mT, f32) * exp(s[..., None] - s[:, None]) * a[:, None]\n"
          "astype(tril(A), " +
          std::string(name_of(dtype)) + ") @ V";
      for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)})
        CHECK(has_recurrence(plan_of(text, inputs_of(text, 1 << 16, 64, dtype), target)));
      check_against_interpreter(text, inputs_of(text, 301, 2, dtype));
    }
  }

  TEST_CASE("a decay with a gate may be taken against its greatest value in each row") {
    const std::string text =
        "s = cumsum(-abs(a), 1); D = tril(s[..., None] - s[:, None] + 64 * a[:, None], fill=-inf)\n"
        "(Q @ K.mT * exp(D - max(D, -1, True))) @ V";
    CHECK(has_recurrence(plan_of(text, inputs_of(text, 301, 2), scaled_down(avx2_target()))));
    check_against_interpreter(text, inputs_of(text, 301, 2));
  }

  TEST_CASE("random sums over triangles agree with the interpreter") {
    int tried = 0;
    int chunked = 0;
    for (const std::uint64_t seed : seeds(12)) {
      INFO("TENSORC_TEST_SEED=", seed);
      const Trial trial(random_triangle(seed));
      ++tried;
      const compiler::Plan plan = plan_of(trial.example().text, trial.example().inputs, scaled_down(avx2_target()));
      chunked += std::ranges::any_of(plan.steps,
                                     [](const compiler::Step& step) {
                                       return step.name != "s" && (step.reason.starts_with("a scan") ||
                                                                   step.reason.starts_with("a running sum"));
                                     })
                     ? 1
                     : 0;
      for (const Executor& executor : executors()) trial.check(executor);
    }
    CHECK(2 * chunked >= tried - 1);
  }

  TEST_CASE("what does not separate, or would lose digits, is summed as it is written") {
    for (const std::string factor :
         {"exp(a[..., None] * a[:, None])", "exp((a[..., None] - cos(a)[:, None]) / 3)",
          "exp((a[..., None] - a[:, None]) * a[:, None])", "abs(a[..., None] - a[:, None])"}) {
      const std::string text = "tril((" + factor + ") * (Q @ K.mT)) @ V";
      CHECK_FALSE(has_recurrence(plan_of(text, inputs_of(text, 8192, 64), avx2_target())));
    }
  }
}

}  // namespace tensorc::testing
