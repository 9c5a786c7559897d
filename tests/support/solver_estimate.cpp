#include "tests/support/solver_estimate.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "ir/tensor/solvers.hpp"
#include "ir/types.hpp"

namespace tensorc::testing {
namespace {

/// A matrix of magnitudes.
class Bounds {
 public:
  Bounds(std::int64_t rows, std::int64_t columns, const std::function<double(std::int64_t, std::int64_t)>& element)
      : rows_(rows), columns_(columns) {
    for (std::int64_t n = 0; n < rows * columns; ++n) elements_.push_back(element(n / columns, n % columns));
  }
  Bounds(std::int64_t rows, const ir::Numbers& numbers) : rows_(rows), columns_(std::ssize(numbers) / rows) {
    for (const ir::Number& number : numbers) elements_.push_back(std::abs(ir::as_complex(number)));
  }

  double operator()(std::int64_t i, std::int64_t j) const { return elements_[i * columns_ + j]; }
  const std::vector<double>& elements() const { return elements_; }
  bool are_below(double limit) const {
    return std::ranges::all_of(elements_, [&](double element) { return element < limit; });
  }

  Bounds transposed() const {
    return {columns_, rows_, [&](auto i, auto j) { return (*this)(j, i); }};
  }

  friend Bounds operator*(const Bounds& a, const Bounds& b) {
    return {a.rows_, b.columns_, [&](auto i, auto j) {
              double sum = 0;
              for (std::int64_t k = 0; k < a.columns_; ++k) sum += a(i, k) * b(k, j);
              return sum;
            }};
  }

 private:
  std::int64_t rows_;
  std::int64_t columns_;
  std::vector<double> elements_;
};

/// First-order bounds hold while the relative change stays below this.
constexpr double small_change = 0.1;

/// Generous, since libraries multiply by the inverses of diagonal blocks.
double backward_error(std::int64_t n, DType dtype) {
  return 8 * static_cast<double>(n + 2) * (ir::real_type(dtype) == DType::f32 ? 0x1p-24 : 0x1p-53);
}

/// Of the triangle in the first n columns of `matrix`.
Bounds inverse_bounds(const ir::Numbers& matrix, std::int64_t n, ir::Triangle triangle, DType dtype) {
  ir::Numbers system;
  for (std::int64_t i = 0; i < n; ++i) {
    std::copy_n(matrix.begin() + i * std::ssize(matrix) / n, n, std::back_inserter(system));
    for (std::int64_t j = 0; j < n; ++j) system.push_back(ir::convert(i == j, dtype));
  }
  return {n, ir::solution_of(system, n, triangle, dtype)};
}

/// Near overflow and underflow nothing is promised.
std::vector<Estimate> with_errors(const ir::Numbers& values, const Bounds& errors, bool is_stable) {
  const bool is_bounded = is_stable && errors.are_below(0x1p80);
  std::vector<Estimate> estimates;
  for (std::size_t n = 0; n < values.size(); ++n) {
    Estimate& estimate = estimates.emplace_back(exactly(values[n]));
    estimate.error = is_bounded ? 4 * errors.elements()[n] + 0x1p-100 : unbounded;
    estimate.grain = 0;
  }
  return estimates;
}

/// Whether a diagonal element is too low for any rounding to save the factorization.
bool surely_fails(std::span<const Estimate> matrix, std::int64_t n) {
  for (std::int64_t i = 0; i < n; ++i) {
    const Estimate& element = matrix[i * n + i];
    if (element.error != unbounded && !(ir::as_complex(element.value).real() > -element.error)) return true;
  }
  return false;
}

/// |dL| <= |L| tril(|L^-1| |dA| |L^-H|)
std::vector<Estimate> estimate_factor(const ir::Numbers& factor, std::span<const Estimate> matrix, std::int64_t n,
                                      DType dtype) {
  const Bounds l(n, factor);
  const Bounds inverse = inverse_bounds(factor, n, {}, dtype);
  const Bounds terms = l * l.transposed();
  const Bounds moved(n, n, [&](auto i, auto j) {
    return matrix[std::max(i, j) * n + std::min(i, j)].error + backward_error(n, dtype) * terms(i, j);
  });
  const Bounds relative = inverse * moved * inverse.transposed();
  const Bounds errors = l * Bounds(n, n, [&](auto i, auto j) { return j <= i ? relative(i, j) : 0; });
  std::vector<Estimate> estimates =
      with_errors(factor, errors, relative.are_below(small_change) && inverse.are_below(0x1p40) && l.are_below(0x1p40));
  const bool fails = surely_fails(matrix, n);
  for (std::int64_t at = 0; at < n * n; ++at) {
    if (fails || at % n > at / n) estimates[at] = exactly(factor[at]);
  }
  return estimates;
}

/// |dX| <= |T^-1| (|dT| |X| + |dB|)
std::vector<Estimate> estimate_solution(const ir::Definition& solve, const ir::Numbers& values,
                                        const ir::Numbers& solution, std::span<const Estimate> system) {
  const std::int64_t m = solve.shape().back();
  const std::int64_t n = std::ssize(solution) / m;
  const Bounds inverse = inverse_bounds(values, n, solve.triangle(), solve.dtype());
  const Bounds moved(n, n, [&](auto i, auto j) {
    const Estimate& element = system[i * (n + m) + j];
    const double size = i == j && solve.triangle().unit ? 1 : std::abs(ir::as_complex(element.value));
    return element.error + backward_error(n, solve.dtype()) * size;
  });
  const Bounds by_matrix = moved * Bounds(n, solution);
  const Bounds residual(n, m, [&](auto i, auto j) { return by_matrix(i, j) + system[i * (n + m) + n + j].error; });
  return with_errors(solution, inverse * residual,
                     (inverse * moved).are_below(small_change) && inverse.are_below(0x1p40));
}

}  // namespace

std::vector<Estimate> estimate_solver(const ir::Definition& solver, std::span<const Estimate> body) {
  ir::Numbers values;
  for (const Estimate& element : body) values.push_back(element.value);
  const ir::Numbers result = ir::result_of_solver(solver, values);
  if (solver.kind() == ir::Definition::Kind::solve) return estimate_solution(solver, values, result, body);
  return estimate_factor(result, body, solver.shape().back(), solver.dtype());
}

}  // namespace tensorc::testing
