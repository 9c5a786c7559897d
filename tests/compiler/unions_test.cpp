// Support and demand that are unions of zones: what their plans cost, and that the parts give the whole.

#include "compiler/analyze/unions.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/parse/parse.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random_unions.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing::unions {
namespace {

/// A, B are n x n; C, D are the halves of that; X is n x t; u, v are vectors; and s is a number.
Example example_of(const std::string& formula, std::int64_t n, std::int64_t t, DType dtype = DType::f64) {
  const std::map<std::string, Shape> shapes{
      {"A", {n, n}}, {"B", {n, n}}, {"C", {n / 2, n / 2}}, {"D", {n / 2, n / 2}}, {"X", {n, t}}, {"u", {n}},
      {"v", {n}},    {"s", {}}};
  const std::string names =
      "i = arange({n})[:, None]; j = arange({n}); Z = zeros(({h}, {h}), {type}); leslie = (i == 0) | (j == i - 1); "
      "arrow = (i == 0) | (j == 0) | (i == j); blocks = i // {b} == j // {b}; I = eye({n}, dtype={type}); "
      "L = 4 * I - eye({n}, k=1, dtype={type}) - eye({n}, k=-1, dtype={type}) - eye({n}, k={b}, dtype={type}) - "
      "eye({n}, k=-{b}, dtype={type})\n";
  Example example{fmt::format(fmt::runtime(names + formula), fmt::arg("n", n), fmt::arg("h", n / 2),
                              fmt::arg("b", n / 8), fmt::arg("type", name_of(dtype))),
                  {}};
  for (const std::string& name : compiler::parse(example.text).inputs)
    example.inputs.emplace_back(dtype, shapes.at(name), Strides{}, 64);
  return example;
}

compiler::Plan plan_for(const Example& example, const compiler::Target& target, const Options& options = {}) {
  return plan_of(example.text, example.inputs, target, options);
}

double flops_of(const compiler::Plan& plan) {
  double flops = 0;
  for (const compiler::Step& step : plan.steps) flops += step.flops;
  return flops;
}

std::vector<compiler::Target> targets() { return {avx2_target(), compiler::cuda_target(90)}; }

/// The flops that slices would take, for n = 4096 and t = 512.
const std::vector<std::pair<std::string, double>>& formulas() {
  constexpr double n = 4096;
  constexpr double h = n / 2;
  constexpr double b = n / 8;
  constexpr double t = 512;
  static const std::vector<std::pair<std::string, double>> all{
      {"where(leslie, A, 0) @ v", 3 * n},
      {"y[r] = sum[c](where((r == 0) | (c == r - 1), A[r, c], 0) * v[c])", 3 * n},
      {"v @ where(leslie, A, 0)", 3 * n},
      {"where(i == 0, u, where(j == i - 1, v, 0)) @ X", 3 * n * t},
      {"concat((u[None], pad(diag_embed(v[1:]), ((0, 0), (0, 1))))) @ X", 3 * n * t},
      {"(u[:, None] * where(leslie, exp(A), 0)) @ v", 7 * n},
      {"grad(sum((where(leslie, A, 0) @ X) ** 2), X)", 8 * n * t},
      {"grad(sum((where(leslie, A, 0) @ X) ** 2), A)", 8 * n * t},
      {"grad(sum(((where(i == 0, u, 0) + diag_embed(v[1:], -1)) @ X) ** 2), v)", 4 * n * t},
      {"X.mT @ where(arrow, A, 0).mT", 5 * n * t},
      {"v @ where(arrow, A, 0) @ v", 7 * n},
      {"sum(where(arrow, A, 0) ** 2, 0)", 6 * n},
      {"max(where(arrow, A, -inf), 1), sum(where(arrow, A, 0))", 6 * n},
      {"where(~((i != 7) & (j != 9)), A, 0) @ X", 3 * n * t},
      {"where((i < 2) | (j < 2) | (i >= {n} - 2) | (j >= {n} - 2), A, 0) @ X", 16 * n * t},
      {"where((abs(i - j) <= 1) | (abs(i - j) == {n} - 1), A, 0) @ X", 7 * n * t},
      {"where((i - j + 1) % {n} <= 2, A, 0) @ X", 7 * n * t},
      {"L @ X", 9 * n * t},
      {"(I - s * L) @ X", 14 * n * t},
      {"T = 2 * I[:8, :8] - I[1:9, :8] - I[:8, 1:9]; (kron(I[:{b}, :{b}], T) + kron(L[:{b}, :{b}], I[:8, :8])) @ X",
       10 * n * t},
      {"(pad(C, (0, {h})) + pad(D, ({h}, 0))) @ A", 4 * h * h * n},
      {"(pad(C, (0, {h})) + pad(D, ({h} - 3, 3))) @ A", 4 * h * h * n},
      {"M = block([[C, Z], [Z, D]]); M @ tanh(M.mT @ A)", 8 * h * h * n},
      {"M = block([[C, Z], [Z, D]]); P = M @ block([[D, Z], [Z, C]]); P, tanh(P) @ A", 4 * h * h * (h + n)},
      {"block([[C @ D, Z], [Z, exp(D)]]) @ X", 6 * h * h * t},
      {"grad(sum(tanh(block([[Z, C], [D, Z]]) @ A)), A)", 8 * h * h * n},
      {"M = where(leslie, A, 0); M @ M @ M @ X", 12 * n * t},
      {"M = where(arrow, A, 0); M @ M.mT @ B", 15 * n * n},
      {"where(blocks, A, 0) @ (where(blocks, B, 0) @ exp(A))", 2 * n * b * (b + n)},
      {"where(blocks, A, 0) @ X", 2 * n * b * t},
      {"where(i // ({b} - 1) == j // ({b} - 1), A, 0) @ B", 2 * n * b * n},
      {"tanh(where(blocks, A, 0) @ where(blocks, B, 0)) @ X", 2 * n * b * (b + t)},
      {"where(abs(i // {b} - j // {b}) <= 1, A, 0) @ B", 2 * 22 * b * b * n},
      {"where(i % 8 == j % 8, A, 0) @ X", 2 * n * b * t},
      {"where(arrow, A @ B, 0)", 6 * n * n},
      {"(A @ B) * leslie", 4 * n * n},
      {"sum(where(leslie, exp(A @ B), 0))", 4 * n * n},
      {"where((i < {h}) == (j < {h}), A @ B, 0)", 4 * h * h * n},
      {"where(blocks, A @ B, 0)", 2 * n * b * n}};
  return all;
}

/// Simulators of targets on which a launch is free, so that small reductions are cut too.
std::vector<Executor> eager_cutters() {
  std::vector<Executor> cutters;
  for (compiler::Target target : targets()) {
    target = scaled_down(target);
    target.launch_seconds = 1e-12;
    cutters.push_back(simulator(target.architecture + " with free launches", target));
  }
  return cutters;
}

std::string random_formula(Random& random, std::int64_t n) {
  const auto matrix = [&](const char* name) {
    const std::string first = random_union(random, "i", "j", n, n);
    const std::string second = random_union(random, "i", "j", n, n);
    return fmt::format(fmt::runtime(random.among(
                           {"where({0}, {2}, 0)", "where({0}, {2}, 0).mT", "(where({0}, {2}, 0) - where({1}, u, 0))",
                            "where({0}, {2}, where({1}, v[:, None], 0))", "(s * (where({0}, {2}, 0) + I))"})),
                       first, second, name);
  };
  const std::string m = matrix("A");
  const std::string p = matrix("B");
  const std::string mask = random_union(random, "i", "j", n, n);
  return fmt::format(
      fmt::runtime(random.among({"{0} @ X", "{0} @ v", "X.mT @ {0}", "{0} @ {1}", "M = {0} @ {1}; M, M @ X",
                                 "M = {0}; M @ M.mT", "sum({0}, 0), sum({1})", "max(where({2}, A, -9), 1)",
                                 "min(where({2}, A, 9))", "where({2}, A @ B, 0)", "sum(where({2}, {0} @ B, 0), 1)",
                                 "where({2}, X @ X.mT, 0) @ X", "concat(({0} @ X, A @ X), 1)"})),
      m, p, mask);
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("a union costs about what its slices would") {
    for (const auto& [formula, by_slices] : formulas()) {
      for (const compiler::Target& target : targets()) {
        const compiler::Plan plan = plan_for(example_of(formula, 4096, 512), target);
        INFO(fmt::format("{} on {}\n{}", formula, target.architecture, to_string(plan)));
        CHECK(flops_of(plan) <= 1.3 * by_slices);
      }
    }
  }

  TEST_CASE("the parts of a union give the whole") {
    for (const auto& [formula, by_slices] : formulas()) {
      const Trial trial(example_of(formula, 32, 3));
      for (const Executor& executor : eager_cutters()) trial.check(executor);
    }
  }

  TEST_CASE("random unions agree with the interpreter") {
    for (const std::uint64_t seed : seeds(60)) {
      INFO("TENSORC_TEST_SEED=", seed);
      Random random(seed);
      const std::int64_t n = random.between(8, 36);
      const DType dtype = random.among({DType::f32, DType::f64, DType::f16, DType::i32});
      const Trial trial(example_of(random_formula(random, n), n, random.between(1, 20), dtype));
      for (const Executor& executor : eager_cutters()) trial.check(executor);
    }
  }

  TEST_CASE("the library writes blocks straight into the result") {
    for (const char* formula : {"block([[C, Z], [Z, D]]) @ A", "M = pad(C, (0, {h})) + pad(D, ({h}, 0)); M @ A, B @ M",
                                "concat((A @ X, -(B @ X), X), 1)"}) {
      INFO(std::string(formula));
      CHECK(plan_for(example_of(formula, 4096, 4096), compiler::cuda_target(90)).workspace_bytes == 0);
      const Example small = example_of(formula, 96, 80);
      check_against_interpreter(small.text, small.inputs);
    }
  }

  TEST_CASE("a large kernel reads a diagonal from a copy") {
    const Example small = example_of("X.mT @ where(arrow, A, 0).mT", 128, 512);
    const compiler::Plan plan = plan_for(small, avx2_target());
    INFO(to_string(plan));
    CHECK(std::ranges::count(plan.steps, "packed A", &compiler::Step::name) > 0);
    Trial(small).check(simulator("avx2", avx2_target()));
  }

  TEST_CASE("a union is left whole if it is nearly its hull, has too many zones, or is strict") {
    constexpr double dense = 2.0 * 4096 * 4096 * 512;
    std::string many = "(i == 0)";
    for (std::size_t row = 1; row <= compiler::most_zones; ++row) many += fmt::format(" | (i == {})", 63 * row);
    for (const compiler::Target& target : targets()) {
      for (const std::string& mask : {std::string("i != j"), std::string("(i > 9) | (j > 9)"), many + " | (i == j)"})
        CHECK(plan_for(example_of("where(" + mask + ", A, 0) @ X", 4096, 512), target).steps.size() <= 4);
      CHECK(flops_of(plan_for(example_of("where(arrow, A, 0) @ X", 4096, 512), target, {.strict = true})) >= dense);
    }
    CHECK(plan_for(example_of("block([[C, Z], [Z, D]]) @ X", 64, 8), compiler::cuda_target(90)).steps.size() == 1);
  }

  TEST_CASE("attention over a window and global tokens is still streamed") {
    const std::string attention = "Y = softmax(where((abs(i - j) <= 64) | (i < 4) | (j < 4), X @ X.mT, -inf)) @ X; ";
    for (const compiler::Target& target : targets()) {
      for (const char* result : {"Y", "grad(sum(Y * Y), X)"}) {
        const compiler::Plan plan = plan_for(example_of(attention + result, 16384, 64, DType::f32), target);
        INFO(to_string(plan));
        CHECK(plan.workspace_bytes < 16384 * 16384 / 4);
        // The table of tiles comes from their corners, and not from their points.
        for (const compiler::Step& step : plan.steps) CHECK((step.name != "tiles" || step.flops < 0x1p22));
      }
    }
  }
}

}  // namespace tensorc::testing::unions
