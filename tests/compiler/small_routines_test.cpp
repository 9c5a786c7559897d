// Factorizations of many small matrices, and of bands, as generated kernels.

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "compiler/compile.hpp"
#include "ir/types.hpp"
#include "tensorc/error.hpp"
#include "tests/support/programs.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing::small {
namespace {

using Complex = std::complex<double>;
using Entry = std::function<Complex(std::int64_t, std::int64_t)>;

struct Dense {
  std::int64_t rows;
  std::int64_t columns;
  Entry at;

  Dense adjoint() const {
    return {columns, rows, [at = at](auto i, auto j) { return std::conj(at(j, i)); }};
  }
  Dense operator*(const Dense& b) const {
    std::vector<Complex> product(rows * b.columns);
    for (std::int64_t n = 0; n < std::ssize(product); ++n) {
      for (std::int64_t k = 0; k < columns; ++k) product[n] += at(n / b.columns, k) * b.at(k, n % b.columns);
    }
    return {rows, b.columns, [product, width = b.columns](auto i, auto j) { return product[i * width + j]; }};
  }
  /// NaN counts as infinitely far.
  double distance_to(const Entry& other) const {
    double most = 0;
    for (std::int64_t n = 0; n < rows * columns; ++n) {
      const double gap = std::abs(at(n / columns, n % columns) - other(n / columns, n % columns));
      most = std::isnan(gap) ? INFINITY : std::max(most, gap);
    }
    return most;
  }
};

Complex unit_matrix(std::int64_t i, std::int64_t j) { return i == j ? 1 : 0; }

/// One matrix of a batch, in units of `scale`. A vector is the diagonal of one.
Dense item_of(const HostArray& array, std::int64_t item, double scale = 1) {
  const Shape& shape = array.descriptor().shape();
  const std::int64_t rows = shape[1];
  const std::int64_t columns = shape.back();
  const auto element = [&array, scale](std::int64_t n) { return ir::as_complex(array.get(n)) / scale; };
  if (shape.size() == 2) return {rows, rows, [=](auto i, auto j) { return i == j ? element(item * rows + i) : 0; }};
  return {rows, columns, [=](auto i, auto j) { return element((item * rows + i) * columns + j); }};
}

/// One item of each kind that is hard for a factorization.
struct AwkwardBatch {
  enum Kind : std::uint8_t {
    ordinary,
    huge,
    tiny,
    rank_one,
    ones,
    zeros,
    identity,
    graded,
    clustered,
    with_nan,
    with_inf,
    count
  };

  AwkwardBatch(DType dtype, std::int64_t rows, std::int64_t columns)
      : tolerance(ir::unit_roundoff(dtype) * static_cast<double>(16 + 8 * rows)) {
    HostArray& array = inputs.emplace_back(Descriptor(dtype, {count, rows, columns}));
    std::mt19937_64 random(rows * 100 + columns);
    const auto draw = [&] { return static_cast<double>(random() % 2001) / 1000 - 1; };
    for (std::int64_t n = 0; n < array.size(); ++n) {
      const std::int64_t item = n / (rows * columns);
      const std::int64_t i = n / columns % rows;
      const std::int64_t j = n % columns;
      Complex value{draw(), draw()};
      if (item == rank_one) value = std::cos(i) * std::cos(j);
      if (item == ones || item == zeros) value = item == ones ? 1 : 0;
      if (item == identity || item == clustered) value = unit_matrix(i, j) + (item == clustered ? 1e-6 * value : 0);
      if (item == graded) value *= std::pow(1e-5, static_cast<double>(j));
      if (item >= with_nan && i == rows - 1 && j == 0) value = item == with_nan ? NAN : INFINITY;
      array.set(n, value * scale_of(item));
    }
  }

  double scale_of(std::int64_t item) const {
    const int exponent = ir::real_type(inputs[0].descriptor().dtype()) == DType::f32 ? 100 : 900;
    return std::ldexp(1.0, item == huge ? exponent : item == tiny ? -exponent : 0);
  }

  /// Calls `check` with the results of each executor's kernels, for each finite item. The others must give NaN.
  void run(const std::string& text, const std::function<void(std::span<const HostArray>, std::int64_t)>& check) const {
    const ir::Program program = program_of(text, {inputs[0].descriptor()});
    for (const Executor& executor : executors()) {
      if (!executor.follow || (executor.takes != nullptr && !executor.takes(program))) continue;
      std::vector<HostArray> outputs;
      for (const Descriptor& output : fresh_outputs(program)) outputs.emplace_back(output);
      compiler::Target target = executor.target;
      target.has_lapack = false;
      executor.follow(plan_of(program, views_of(inputs), views_of(outputs), target, {}), target, views_of(inputs),
                      views_of(outputs));
      for (std::int64_t item = 0; item < count; ++item) {
        INFO(fmt::format("{} for {} on {}, item {}", text,
                         ir::to_string(inputs[0].descriptor().dtype(), inputs[0].descriptor().shape()), executor.name,
                         item));
        if (item < with_nan) check(outputs, item);
        for (const HostArray& output : outputs) {
          const Dense result = item_of(output, item);
          CHECK(std::isnan(result.at(0, 0).real() + result.at(result.rows - 1, result.columns - 1).real()) ==
                (item >= with_nan));
        }
      }
    }
  }

  std::vector<HostArray> inputs;
  double tolerance;
};

struct Form {
  DType dtype;
  std::int64_t rows;
  std::int64_t columns;
};

/// From those that are unrolled to those that a team shares.
const std::vector<Form> forms{{DType::f32, 1, 1}, {DType::f64, 2, 2},  {DType::f32, 3, 3},  {DType::c64, 4, 3},
                              {DType::f64, 9, 5}, {DType::c128, 6, 6}, {DType::f32, 13, 12}};

std::vector<Descriptor> batches_of(DType dtype, std::int64_t count, std::vector<Shape> shapes) {
  std::vector<Descriptor> descriptors;
  for (Shape& shape : shapes) {
    shape.insert(shape.begin(), count);
    descriptors.emplace_back(dtype, shape, Strides(), 64);
  }
  return descriptors;
}

/// Also checks that the results are held to something.
void check_bounded(Example example, const std::function<void(compiler::Target&)>& change = {}) {
  const Trial trial(std::move(example));
  for (const std::vector<double>& errors : trial.tolerance().errors) CHECK(std::ranges::count(errors, INFINITY) == 0);
  for (Executor executor : executors()) {
    if (change && executor.follow) {
      change(executor.target);
      executor.run = [executor](const ir::Program& program, Executor::Views inputs, Executor::Views outputs,
                                const Options& options) {
        executor.follow(plan_of(program, inputs, outputs, executor.target, options), executor.target, inputs, outputs);
      };
    }
    trial.check(executor);
  }
}

void without_library(compiler::Target& target) { target.has_lapack = false; }

/// Makes a well-conditioned M of the small integers in A, whose rows have to be exchanged.
std::string needing_pivots(std::int64_t n) {
  return fmt::format("M = A / {0} + eye({1}, k=1, dtype=f32) + eye({1}, k={2}, dtype=f32); ", 8 * n, n, 1 - n);
}

/// The same for a band with so many diagonals on either side. Its large elements are beside the diagonal.
std::string band_needing_pivots(std::int64_t n, int below, int above) {
  return fmt::format("E[i < {0}, j < {0}] = i + 1 - 2 * (i % 2) == j; M = tril(triu(A / {1} + E, -{2}), {3}); ", n,
                     8 * (below + above + 1), below, above);
}

}  // namespace

TEST_SUITE("compiler") {
  TEST_CASE("a kernel's QR is orthonormal, and has LAPACK's signs") {
    for (const auto& [dtype, rows, columns] : forms) {
      const AwkwardBatch batch(dtype, rows, columns);
      std::vector<HostArray> expected;
      const ir::Program program = program_of("qr(A)", {batch.inputs[0].descriptor()});
      for (const Descriptor& output : fresh_outputs(program)) expected.emplace_back(output);
      ir::interpret(program, views_of(batch.inputs), views_of(expected));
      batch.run("qr(A)", [&](std::span<const HostArray> found, std::int64_t item) {
        const Dense q = item_of(found[0], item);
        const Dense r = item_of(found[1], item, batch.scale_of(item));
        CHECK((q.adjoint() * q).distance_to(unit_matrix) < batch.tolerance);
        CHECK((q * r).distance_to(item_of(batch.inputs[0], item, batch.scale_of(item)).at) < batch.tolerance);
        CHECK(r.distance_to([&](auto i, auto j) { return i <= j ? r.at(i, j) : 0; }) == 0);
        if (item <= AwkwardBatch::tiny || item == AwkwardBatch::identity)
          CHECK(q.distance_to(item_of(expected[0], item).at) < 1e-3);
      });
    }
  }

  TEST_CASE("a kernel's eigenvectors are orthonormal, and belong to rising values") {
    for (const Form& form : forms) {
      const AwkwardBatch batch(form.dtype, form.rows, form.rows);
      batch.run("eigh(A)", [&](std::span<const HostArray> found, std::int64_t item) {
        const Dense a = item_of(batch.inputs[0], item, batch.scale_of(item));
        const Dense w = item_of(found[0], item, batch.scale_of(item));
        const Dense v = item_of(found[1], item);
        const auto hermitian = [&](auto i, auto j) {
          return i == j ? a.at(i, i).real() : i > j ? a.at(i, j) : std::conj(a.at(j, i));
        };
        CHECK((v.adjoint() * v).distance_to(unit_matrix) < batch.tolerance);
        CHECK((v * w * v.adjoint()).distance_to(hermitian) < 2 * batch.tolerance);
        for (std::int64_t i = 1; i < w.rows; ++i) CHECK(w.at(i - 1, i - 1).real() <= w.at(i, i).real());
      });
    }
  }

  TEST_CASE("a kernel's singular vectors are orthonormal, whatever the rank") {
    for (const auto& [dtype, rows, columns] : forms) {
      const AwkwardBatch batch(dtype, rows, columns);
      batch.run("svd(A, False)", [&](std::span<const HostArray> found, std::int64_t item) {
        const Dense u = item_of(found[0], item);
        const Dense s = item_of(found[1], item, batch.scale_of(item));
        const Dense vh = item_of(found[2], item);
        CHECK((u.adjoint() * u).distance_to(unit_matrix) < batch.tolerance);
        CHECK((vh * vh.adjoint()).distance_to(unit_matrix) < batch.tolerance);
        CHECK((u * s * vh).distance_to(item_of(batch.inputs[0], item, batch.scale_of(item)).at) < 2 * batch.tolerance);
        for (std::int64_t i = 0; i < s.rows; ++i)
          CHECK(s.at(i, i).real() >= (i + 1 < s.rows ? s.at(i + 1, i + 1).real() : 0));
      });
    }
  }

  TEST_CASE("small solves and determinants exchange rows") {
    for (const auto& [dtype, n, columns] :
         {Form{DType::f32, 2, 1}, {DType::f32, 8, 2}, {DType::c64, 3, 3}, {DType::f64, 7, 5}, {DType::f32, 19, 4}}) {
      check_bounded({needing_pivots(n) + "solve(M, B), slogdet(M)", batches_of(dtype, 19, {{n, n}, {n, columns}})},
                    without_library);
      check_bounded({needing_pivots(n) + "inv(M), solve(M.mH, B) + solve(M, B), det(M)",
                     batches_of(dtype, 5, {{n, n}, {n, columns}})},
                    without_library);
    }
  }

  TEST_CASE("bands are solved and factored, alone and in batches") {
    for (const auto& [count, n, below, above, columns] :
         {std::array{1, 40, 1, 1, 1}, {19, 24, 2, 1, 2}, {3, 64, 7, 6, 3}, {1, 24, 1, 2, 11}}) {
      const DType dtype = below == 2 ? DType::c128 : DType::f32;
      const std::vector<Descriptor> inputs = batches_of(dtype, count, {{n, n}, {n, columns}});
      const std::string band = band_needing_pivots(n, below, above);
      check_bounded({band + "solve(M, B), slogdet(M)", inputs});
      check_bounded(
          {fmt::format(
               "S = triu(A / 99 + eye({}, dtype=f32), -{}); cholesky(S), solve(posdef(S), B), solve_triangular(S, B)",
               n, below),
           inputs});
    }
    // A GPU's block loads short ones together, and each thread a longer one by itself.
    for (const std::int64_t n : {16, 50}) {
      const std::string text = "solve(diag_embed(d / 8 + 2) + diag_embed(e / 8, 1) + diag_embed(e / 4, -1), b)";
      const Trial trial({text, batches_of(DType::f32, 70, {{n}, {n - 1}, {n, 1}})});
      for (const Executor& executor : executors()) trial.check(executor);
    }
  }

  TEST_CASE("an item that is too large for local memory works in the workspace") {
    const auto cramped = [](compiler::Target& target) {
      target.has_lapack = false;
      target.local_bytes = 1024;
      target.pipeline_bytes = 0;
    };
    const std::vector<Descriptor> inputs = batches_of(DType::f32, 3, {{20, 20}});
    compiler::Target gpu = compiler::cuda_target(90);
    cramped(gpu);
    CHECK(plan_of("eigvalsh(A)", inputs, gpu).workspace_bytes >= 3 * 20 * 20 * 4);
    check_bounded({needing_pivots(20) + "slogdet(M), eigvalsh(A), svdvals(A[:, :, :15])", inputs}, cramped);
    check_bounded({band_needing_pivots(100, 1, 1) + "solve(M, B)", batches_of(DType::f32, 2, {{100, 100}, {100, 1}})},
                  cramped);
  }

  TEST_CASE("routines are one kernel with their neighbours") {
    const std::vector<std::pair<std::string, std::vector<Shape>>> programs{
        {"solve(A, B)", {{8, 8}, {8, 2}}},
        {"inv(A), det(A)", {{32, 32}}},
        {"solve(A, B) + solve(A.mT, B)", {{5, 5}, {5, 3}}},
        {"w, V = eigh(A); (V * sqrt(w)[..., None, :]) @ V.mT", {{3, 3}}},
        {"G = P @ H.mT @ inv(H @ P @ H.mT + R); P - G @ H @ P", {{8, 8}, {4, 8}, {4, 4}}},
        {"U, s, V = svd(A @ B.mT); U @ V", {{3, 20}, {3, 20}}},
        {"Q, R = qr(A); solve_triangular(R, Q.mT @ b, lower=False)", {{24, 6}, {24, 1}}},
        {"solve(diag_embed(d) + diag_embed(e, 1) + diag_embed(f, -1), b)", {{500}, {499}, {499}, {500, 1}}}};
    for (const compiler::Target& target : {avx2_target(), compiler::cuda_target(90), compiler::wgsl_target()}) {
      for (const auto& [text, shapes] : programs) {
        const compiler::Plan plan = plan_of(text, batches_of(DType::f32, 4096, shapes), target);
        INFO(fmt::format("{} on {}:\n{}", text, target.architecture, to_string(plan)));
        REQUIRE(plan.steps.size() == 1);
        CHECK(std::holds_alternative<compiler::Launch>(plan.steps[0].action));
      }
    }
  }

  TEST_CASE("a kernel computes no vectors that nothing reads") {
    const auto tiles_of = [](const char* text) {
      return std::get<compiler::Launch>(plan_of(text, {f32({999, 6, 6})}, avx2_target()).steps.at(0).action).tiles;
    };
    for (const auto& [whole, values, vectors] : {std::array{"eigh(A)", "eigvalsh(A)", "V["},
                                                 {"svd(A)", "svdvals(A)", "V["},
                                                 {"svd(A)", "svdvals(A)", "Q["},
                                                 {"qr(A)", R"(qr(A, "r"))", "Q["}}) {
      CHECK(tiles_of(whole).find(vectors) != std::string::npos);
      CHECK(tiles_of(values).find(vectors) == std::string::npos);
    }
  }

  TEST_CASE("a GPU gives each of many middling matrices a block, and a lone one to its library") {
    const auto calls_library = [](const char* text, const Shape& shape) {
      return std::ranges::any_of(
          plan_of(text, {f32(shape)}, compiler::cuda_target(90)).steps,
          [](const compiler::Step& step) { return std::holds_alternative<compiler::LibraryCall>(step.action); });
    };
    for (const char* text : {"det(A)", "qr(A)", "eigh(A)", "svd(A)"}) {
      CHECK_FALSE(calls_library(text, {500, 100, 100}));
      CHECK(calls_library(text, {300, 300}));
    }
    CHECK_THROWS_WITH_AS(plan_of("eigh(A)", {f32({2000, 2000})}, compiler::opencl_target()),
                         doctest::Contains("no library for the routine eigh"), Error);
  }
}

}  // namespace tensorc::testing::small
