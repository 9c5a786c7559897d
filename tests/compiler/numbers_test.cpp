// What is promised of numbers by default: where NaN shows, and that rewrites and long sums keep range and accuracy.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "ir/layout.hpp"
#include "tests/support/executors.hpp"
#include "tests/support/host_array.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/random.hpp"

namespace tensorc::testing {
namespace {

using Values = std::vector<double>;
/// An element, from its place in row-major order.
using Filling = std::function<double(std::int64_t)>;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Given {
  DType dtype;
  Shape shape;
  Filling element;
};

Values real_parts(const HostArray& array) {
  Values values;
  for (std::int64_t n = 0; n < array.size(); ++n) values.push_back(ir::as_complex(array.get(n)).real());
  return values;
}

/// Calls `check` with the one result of each executor, and with that of the interpreter.
void with_results(const std::string& text, const std::vector<Given>& given,
                  const std::function<void(const Values& got, const Values& wanted)>& check) {
  std::vector<HostArray> inputs;
  std::vector<Descriptor> layouts;
  for (const auto& [dtype, shape, element] : given) {
    HostArray& input = inputs.emplace_back(layouts.emplace_back(dtype, shape, Strides{}, 64));
    for (std::int64_t n = 0; n < input.size(); ++n) input.set(n, element(n));
  }
  const ir::Program program = program_of(text, layouts);
  const HostArray wanted(fresh_outputs(program).front());
  ir::interpret(program, views_of(inputs), views_of({&wanted, 1}));
  for (const Executor& executor : executors()) {
    if (executor.takes != nullptr && !executor.takes(program)) continue;
    INFO(text, " in ", name_of(layouts.front().dtype()), " on ", executor.name);
    const HostArray got(wanted.descriptor());
    executor.run(program, views_of(inputs), views_of({&got, 1}), {});
    check(real_parts(got), real_parts(wanted));
  }
}

/// The greatest error, as a share of the greatest element. NaN must be in the same places.
double error_of(const Values& got, const Values& wanted) {
  double error = 0;
  double size = std::numeric_limits<double>::min();
  for (std::size_t n = 0; n < got.size(); ++n) {
    if (std::isnan(got[n]) != std::isnan(wanted[n])) return std::numeric_limits<double>::infinity();
    if (got[n] != wanted[n] && !std::isnan(got[n])) error = std::max(error, std::abs(got[n] - wanted[n]));
    if (std::isfinite(wanted[n])) size = std::max(size, std::abs(wanted[n]));
  }
  return error / size;
}

void check_within(double tolerance, const std::string& text, const std::vector<Given>& given) {
  with_results(text, given,
               [&](const Values& got, const Values& wanted) { CHECK(error_of(got, wanted) <= tolerance); });
}

Filling always(double value) {
  return [=](std::int64_t) { return value; };
}

/// From 0.25 to 1.25, in steps that every type holds.
double ordinary(std::int64_t n) { return 0.25 + static_cast<double>(n * 7919 % 33) / 32; }

Filling ordinary_but(std::int64_t place, double value) {
  return [=](std::int64_t n) { return n == place ? value : ordinary(n); };
}

double flops_in_plan(const std::string& text, const std::vector<Descriptor>& inputs, const compiler::Target& target) {
  double flops = 0;
  for (const compiler::Step& step : plan_of(text, inputs, target).steps) flops += step.flops;
  return flops;
}

/// M is a triangle of ones, and F one of zeros in -inf.
std::string with_masks(std::int64_t side, const std::string& text) {
  return fmt::format(
      "M = tril(broadcast_to(astype(1, f32), ({0}, {0}))); F = triu(broadcast_to(astype(-inf, f32), ({0}, {0})), 1); "
      "{1}",
      side, text);
}

/// A square matrix of positive numbers and zeros, made with masks from X, which may hold NaN, and from B, which does
/// not.
std::string random_arithmetic(Random& random, int depth) {
  if (depth == 0) {
    return random.among<std::string>({"X", "X", "X.mT", "B", "(B @ B / 32)", "(B * X[3])", "M", "(M * X[3])",
                                      "(M / X[:, 20:21])", "(M.mT * X[3, 20])"});
  }
  const std::string a = random_arithmetic(random, depth - 1);
  const std::string b = random_arithmetic(random, static_cast<int>(random.below(depth)));
  const char* const form = random.among({"({0} * M)",
                                         "(M.mT * {0})",
                                         "({0} * triu(M, -6))",
                                         "({0} * tril(M, -2))",
                                         "({0} * (triu(M) + tril(M, -25)))",
                                         "(triu({0}, 20) + tril({1}, -20))",
                                         "tril({0}, 4)",
                                         "triu({0}, -3)",
                                         "({0} * {1})",
                                         "({0} + {1})",
                                         "({0} / ({1} + 1))",
                                         "maximum({0}, {1})",
                                         "tanh({0})",
                                         "sqrt({0})",
                                         "{0}.mT",
                                         "exp(tanh({0}) + F)",
                                         "softmax({0} + F)",
                                         "softmax(F.mT + {0} + {1}, 0)",
                                         "softmax(tril({0}, -1, fill=-inf) / 2)",
                                         "where(B > 0.7, {0}, 0)",
                                         "where(M > 0, {0}, {1})",
                                         "({0} / sum({0}, -1, keepdims=True))",
                                         "({0} * max({1}, 0))",
                                         "({0} * sum({1}, 1, keepdims=True))",
                                         "pad({0}[2:, :-5], ((0, 2), (5, 0)))"});
  return fmt::format(fmt::runtime(form), a, b);
}

/// A product need not tell inf from NaN.
void check_same_but_for_inf(Values got, Values wanted) {
  for (Values* values : {&got, &wanted})
    std::ranges::replace_if(*values, [](double x) { return std::isinf(x); }, not_a_number);
  CHECK(error_of(got, wanted) <= 1e-4);
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("random arithmetic with masks has NaN where the interpreter does") {
    constexpr std::int64_t side = 33;
    for (const std::uint64_t seed : seeds(60)) {
      INFO("TENSORC_TEST_SEED=", seed);
      Random random(seed);
      const std::int64_t place = random.percent(50) ? 3 * side + 20 : random.below(side * side);
      const std::string value = random_arithmetic(random, static_cast<int>(random.between(1, 4)));
      const char* const use = random.among({"T", "T @ B", "B @ T", "T @ B[0]", "T @ B @ B[0]", "sum(T, 0)", "max(T, 1)",
                                            "tril(T @ B, -1)", "tanh(T.mT @ B) + T"});
      with_results(
          with_masks(side, fmt::format("X0 = X; B0 = B; T = {}; {}", value, use)),
          {{DType::f32, {side, side}, ordinary_but(place, not_a_number)}, {DType::f32, {side, side}, ordinary}},
          check_same_but_for_inf);
    }
  }

  TEST_CASE("arithmetic with a mask keeps an inf or NaN that is stored under it") {
    constexpr std::int64_t side = 70;
    const Given other{DType::f32, {side, side}, ordinary};
    for (const double spoiler : {not_a_number, std::numeric_limits<double>::infinity()}) {
      const Given spoiled{DType::f32, {side, side}, ordinary_but(3 * side + 50, spoiler)};
      for (const char* text :
           {"X * M", "sum(X * M)", "sum(X * M, 0)", "max(M * X, 1)", "cumsum(X * M, 1)", "softmax(X + F)",
            "sum(exp(X + F), 1)", "max(X + F, 1)", "pad(X[0, :40], (0, 30)) * X[3]", "tanh(X * M) + eye(70, dtype=f32)",
            "maximum(X * M, 0)", "where(X[0] > 0.5, X * M, 0)", "sum(triu(X * M, 40))", "sum(triu(X * M, 48))"})
        check_within(1e-5, with_masks(side, text), {spoiled});
      for (const char* text :
           {"X * tril(B)", "(X * M) @ B", "(X * M) @ B[0]", "(X * M).mT @ B @ B[0]", "softmax(X + F) @ B",
            "(X * M + triu(B, -9) * M) @ B", "(X * M * (B @ B)) @ B", "((X + B @ B) * M) @ B",
            "softmax(X + B @ B / 64 + F) @ B", "(X[3] * M) @ B", "(X[:, 50:51] * M).mT @ B", "triu(X[3] * M, -5) @ B",
            "(X * M - B[:, :2] @ B[:2]) @ B[0]", "tril((X * M) @ B, -2)"})
        with_results(with_masks(side, text), {spoiled, other}, check_same_but_for_inf);
    }
  }

  TEST_CASE("arithmetic with a union keeps an inf or NaN that meets its gaps") {
    const std::string masks =
        "i = arange(72)[:, None]; j = arange(72); X0 = X; B0 = B; E = eye(72, dtype=f32); F = eye(8, dtype=f32); "
        "U = E + eye(72, k=30, dtype=f32) + where(i == 71, B, 0); ";
    const Given other{DType::f32, {72, 72}, ordinary};
    for (const double spoiler : {not_a_number, std::numeric_limits<double>::infinity()}) {
      for (const char* text :
           {"sum(X * U)", "sum(X * U, 0)", "(X * U) @ B", "(X * U) @ B[0]", "(X[3] * U) @ B", "(X[3, 8] * U) @ B",
            "(E - X[:, 8:9] * U).mT @ B", "tanh(X * U) @ B", "(X * (U @ U)) @ B", "sum(U / (1 / X[3]), 1)",
            "(X * ((i == 0) | (j == i - 1))) @ B", "(X[3] * (i // 8 == j // 8)) @ B",
            "(kron(F, X[:9, :9]) + kron(F, B[:9, :9])) @ B[0]", "(kron(X[:9, :9], F) + E) @ B"})
        with_results(masks + text, {{DType::f32, {72, 72}, ordinary_but(3 * 72 + 8, spoiler)}, other},
                     check_same_but_for_inf);
    }
  }

  TEST_CASE("zero over zero is NaN in a row that a mask leaves empty") {
    const Given ones{DType::f32, {70, 70}, ordinary};
    for (const char* text :
         {"T = tril(X, -1); T / sum(T, -1, keepdims=True)", "T = tril(X, -1); (T / sum(T, -1, keepdims=True)) @ X",
          "T = tril(X @ X, -1); (T / (T @ X[:, :1])) @ X",
          "T = tril(X, -1); (T / sum(T, -1, keepdims=True) + eye(70, dtype=f32)) @ X",
          "softmax(tril(X, -1, fill=-inf)) @ X", "sum(softmax(tril(X, -1, fill=-inf)), 0)"}) {
      with_results(text, {ones}, [](const Values& got, const Values& wanted) {
        CHECK(std::isnan(wanted.front()));
        CHECK(error_of(got, wanted) <= 1e-5);
      });
    }
  }

  TEST_CASE("selection hides NaN, and so does a mask on a product") {
    const Given spoiled{DType::f32, {70, 70}, ordinary_but(69 * 70, not_a_number)};
    const Given other{DType::f32, {70, 70}, ordinary};
    for (const char* text :
         {"(triu(X) * 2) @ B", "(tanh((X @ B).mT) * M)[:69]", "softmax((X @ B).mT / 64 + F)[:69] @ B"}) {
      with_results(with_masks(70, text), {spoiled, other}, [](const Values& got, const Values&) {
        CHECK(std::ranges::none_of(got, [](double x) { return std::isnan(x); }));
      });
    }
  }

  TEST_CASE("looking for NaN under a mask costs a product none of its saving") {
    constexpr std::int64_t side = 4096;
    const std::vector<Descriptor> squares(2, f32({side, side}));
    for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)}) {
      const auto share = [&](const char* text) {
        return flops_in_plan(with_masks(side, text), squares, target) / (2.0 * side * side * side);
      };
      for (const char* text : {"(X * M) @ B", "(tril(X) * B[0]) @ B", "(tril(X) / B[:, :1]) @ B", "softmax(X + F) @ B",
                               "(X @ B + X) * M", "softmax(X @ B * X[0, 0] + X + F)"})
        CHECK_MESSAGE(share(text) < 0.6, std::string(text));
      for (const char* text : {"(X * M) @ B @ B[0]", "((X[:, :16] @ B[:16]) * X[0] * M) @ B[:, :16]"})
        CHECK_MESSAGE(share(text) < 0.001, std::string(text));
    }
  }

  TEST_CASE("regrouping f16 neither overflows nor underflows") {
    const auto half = [](Shape shape, double value) { return Given{DType::f16, std::move(shape), always(value)}; };
    const Given small = half({256, 8}, 0x1p-12);
    const Given large = half({256, 8}, 32);
    for (const char* text : {"(Q @ K.mT) @ V", "tril(Q @ K.mT) @ V", "einsum('ik,jk,jl', Q, K, V)"})
      check_within(2e-3, text, {small, large, large});
    check_within(2e-3, "A @ B @ v", {half({64, 64}, 1000), half({64, 64}, 0x1p-16), half({64}, 0x1p-16)});
    check_within(2e-3, "A @ B + A @ C", {half({64, 96}, 0x1p-12), half({96, 80}, 40000), half({96, 80}, 50000)});
    check_within(2e-3, "(tril(broadcast_to(astype(1, f16), (1024, 1024))) / 1024) @ X", {half({1024, 4}, 100)});
    check_within(2e-3, "sum(A @ B)", {half({128, 64}, 1000), half({64, 128}, 0x1p-16)});
  }

  TEST_CASE("a distributed sum keeps the digits that its terms cancel") {
    constexpr std::int64_t side = 160;
    for (const auto& [dtype, level, tolerance] : {std::tuple{DType::bf16, 100.0, 0x1p-7},
                                                  {DType::f16, 1000.0, 0x1p-10},
                                                  {DType::f32, 1e6, 0x1p-21},
                                                  {DType::c64, 1e6, 0x1p-21},
                                                  {DType::f64, 1e14, 0x1p-46},
                                                  {DType::c128, 1e14, 0x1p-46}}) {
      // U @ V is 2 * level everywhere, and so M - U @ V is exactly the identity.
      const Given matrix{
          dtype, {side, side}, [top = 2 * level](std::int64_t n) { return top + (n % (side + 1) == 0); }};
      const Given tall{dtype, {side, 2}, always(level / 4)};
      const Given wide{dtype, {2, side}, always(4)};
      const Given vector{dtype, {side}, [](std::int64_t n) { return 1 / (3.0 + static_cast<double>(n)); }};
      for (const char* text : {"(M - U @ V) @ x", "(-M + U @ V).mT @ x", "R = M - U @ V; R @ x + abs(R @ x[::-1])"})
        check_within(tolerance, text, {matrix, tall, wide, vector});
      check_within(tolerance, "(M - U @ V) @ x + abs(V @ x)[0] * 0", {matrix, tall, wide, vector});
    }
  }

  TEST_CASE("safe rewrites still save a factor of n") {
    constexpr std::int64_t side = 4096;
    for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90)}) {
      for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::c64, DType::f64}) {
        const Descriptor matrix(dtype, {side, side}, {}, 256);
        for (const char* text : {"A @ B @ v", "(A - B.mT @ B) @ v"}) {
          INFO(std::string(text), " in ", name_of(dtype), " on ", target.architecture);
          CHECK(flops_in_plan(text, {matrix, matrix, {dtype, {side}}}, target) < 0.03 * side * side * side);
        }
      }
      const Descriptor thin = f32({16384, 16});
      CHECK(flops_in_plan("tril(Q @ K.mT / 3) @ V", {thin, thin, thin}, target) < 0.05 * 16384 * 16384 * 64);
      const Descriptor heads(DType::f16, {4, 16384, 64}, {}, 256);
      CHECK(flops_in_plan("tril(Q @ K.mT) @ V", {heads, heads, heads}, target) < 0.05 * 4 * 16384.0 * 16384 * 256);
    }
  }

  TEST_CASE("a long running sum does not drift") {
    for (const Shape& shape : {Shape{150'001}, Shape{30'000, 5}, Shape{9000, 33}}) {
      with_results("cumsum(X, 0)", {{DType::f32, shape, always(0.1)}}, [](const Values& got, const Values& wanted) {
        double worst = 0;
        for (std::size_t n = 0; n < got.size(); ++n) worst = std::max(worst, std::abs(got[n] / wanted[n] - 1));
        CHECK(worst <= 6 * std::numeric_limits<float>::epsilon());
      });
    }
  }

  TEST_CASE("a running sum never falls unless a term is negative") {
    for (const DType dtype : {DType::f32, DType::f64}) {
      for (const Shape& shape : {Shape{32}, Shape{777}, Shape{140'000}, Shape{9000, 9}}) {
        std::minstd_rand random;  // NOLINT(cert-*): the same terms every time
        const auto weight = [&](std::int64_t) {
          return random() % 3 == 0 ? 1 / static_cast<double>(1 + random() % 999) : 0;
        };
        const auto step = static_cast<std::size_t>(ir::row_major_strides(shape).front());
        with_results("cumsum(X, 0)", {{dtype, shape, weight}}, [&](const Values& got, const Values&) {
          CHECK(std::equal(got.begin(), got.end() - static_cast<std::ptrdiff_t>(step), &got[step], std::less_equal()));
        });
      }
    }
  }

  TEST_CASE("a running product or a recurrence is right though a run of its factors is out of range") {
    for (const auto& [dtype, big] : {std::pair(DType::f32, 0x1p120), std::pair(DType::f64, 0x1p1000)}) {
      for (const Shape& shape : {Shape{6}, Shape{3001}, Shape{70'001}, Shape{500, 7}}) {
        // The product swings from one end of the range to the other and back, with a period that no vector divides.
        const std::array period{1 / big, 1.0, big, big, -1.0, 1 / big, 1 / big, big, big, 1 / big, 1.0};
        const std::int64_t width = ir::row_major_strides(shape).front();
        const Given factors{dtype, shape, [&](std::int64_t n) { return period.at(n / width % period.size()); }};
        const Given first{dtype, shape, [&](std::int64_t n) { return n < width ? 3 / big : 0; }};
        with_results("cumprod(A, 0)", {factors}, [&](const Values& got, const Values&) {
          Values wanted;
          for (std::int64_t n = 0; n < std::ssize(got); ++n)
            wanted.push_back(factors.element(n) * (n < width ? 1 : wanted[n - width]));
          CHECK(got == wanted);
        });
        with_results("recurrence(A, B, 0)", {factors, first}, [&](const Values& got, const Values&) {
          Values wanted;
          for (std::int64_t n = 0; n < std::ssize(got); ++n)
            wanted.push_back(n < width ? first.element(n) : factors.element(n) * wanted[n - width]);
          CHECK(got == wanted);
        });
      }
    }
  }

  TEST_CASE("a NaN that a mask of blocks leaves out is in no result") {
    // Row 28 has no terms, though the zone around the mask has some there.
    const char* const text =
        "T[i < 40, j < 53] = where((j // 5 <= i // 7) & (2 * j >= i + 41), exp(where(j < 6, X[j], -inf) - log(X[i])), "
        "0)\n"
        "(T @ V)[28:30]";
    with_results(text, {{DType::f32, {40}, always(0)}, {DType::f32, {53, 8}, always(1)}},
                 [](const Values& got, const Values&) { CHECK(got == Values(16, 0)); });
  }

  TEST_CASE("log1p of a small complex number keeps its digits") {
    with_results("log1p(X * (1 + 1j))", {{DType::f32, {1}, always(1e-8)}}, [](const Values& got, const Values& wanted) {
      CHECK(got[0] == doctest::Approx(1e-8).scale(0).epsilon(1e-6));
      CHECK(wanted[0] == doctest::Approx(1e-8).scale(0).epsilon(1e-6));
    });
  }
}

}  // namespace tensorc::testing
