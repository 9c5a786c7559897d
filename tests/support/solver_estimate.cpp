#include "tests/support/solver_estimate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "ir/tensor/reference_routines.hpp"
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

/// Of the inverse that `solve` or `solve_triangular` applies.
Bounds inverse_bounds(const ir::Numbers& matrix, std::int64_t n, ir::Call call, DType dtype) {
  std::array<ir::Numbers, 2> system{matrix, {}};
  for (std::int64_t at = 0; at < n * n; ++at) system[1].push_back(ir::convert(at / n == at % n, dtype));
  call.operands = {{n, n}, {n, n}};
  return {n, ir::results_of(call, system, dtype).front()};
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
  const Bounds inverse = inverse_bounds(factor, n, {ir::Routine::solve_triangular}, dtype);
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

/// Bounds the change of the first operand that explains a routine's rounding. Pivoting mixes rows and columns.
Bounds moved_matrix(const ir::Definition& call, std::span<const Estimate> matrix) {
  const std::int64_t rows = call.call().operands[0].rows;
  const std::int64_t columns = call.call().operands[0].columns;
  const auto size_at = [&](std::int64_t at) { return std::abs(ir::as_complex(matrix[at].value)); };
  double largest = 0;
  for (std::int64_t at = 0; at < rows * columns; ++at) largest = std::max(largest, size_at(at));
  return {rows, columns, [&](auto i, auto j) {
            const double own = i == j && call.call().triangle.unit ? 1 : size_at(i * columns + j);
            const double size = call.calls(ir::Routine::solve_triangular) ? own : largest;
            return matrix[i * columns + j].error + backward_error(rows, call.body().dtype()) * size;
          }};
}

/// |dX| <= |A^-1| (|dA| |X| + |dB|)
std::vector<Estimate> estimate_solution(const ir::Definition& solve, const ir::Numbers& matrix,
                                        const ir::Numbers& solution, std::span<const std::vector<Estimate>> system) {
  const std::int64_t m = solve.shape().back();
  const std::int64_t n = std::ssize(solution) / m;
  const Bounds inverse = inverse_bounds(matrix, n, solve.call(), solve.dtype());
  const Bounds moved = moved_matrix(solve, system[0]);
  const Bounds by_matrix = moved * Bounds(n, solution);
  const Bounds residual(n, m, [&](auto i, auto j) { return by_matrix(i, j) + system[1][i * m + j].error; });
  return with_errors(solution, inverse * residual,
                     (inverse * moved).are_below(small_change) && inverse.are_below(0x1p40));
}

/// The logarithm of a determinant moves by at most the trace of |A^-1| |dA|.
std::vector<Estimate> estimate_determinant(const ir::Definition& call, const ir::Numbers& matrix,
                                           const ir::Numbers& result, std::span<const Estimate> given) {
  const std::int64_t n = call.call().operands[0].rows;
  const DType dtype = call.body().dtype();
  const Bounds relative = inverse_bounds(matrix, n, {ir::Routine::solve}, dtype) * moved_matrix(call, given);
  double trace = 0;
  for (std::int64_t i = 0; i < n; ++i) trace += relative(i, i);
  const double size = std::abs(ir::as_complex(result[0]));
  const bool is_logarithm = call.calls(ir::Routine::slogdet) && call.component() == 1;
  const double error = is_logarithm ? trace + backward_error(n, dtype) * size : trace * size;
  return with_errors(result, {1, 1, [&](auto, auto) { return error; }},
                     trace < small_change && size < 0x1p80 && (is_logarithm || size > 0x1p-80));
}

}  // namespace

std::vector<Estimate> estimate_call(const ir::Definition& call, std::span<const std::vector<Estimate>> operands) {
  using enum ir::Routine;
  std::vector<ir::Numbers> values;
  for (const std::vector<Estimate>& operand : operands) {
    values.emplace_back();
    for (const Estimate& element : operand) values.back().push_back(element.value);
  }
  const ir::Numbers result = ir::results_of(call.call(), values, call.body().dtype())[call.component()];
  const ir::Routine routine = call.call().routine;
  if (routine == posdef) return operands[0];
  if (routine == cholesky) return estimate_factor(result, operands[0], call.shape().back(), call.dtype());
  if (routine == solve_triangular || routine == solve) return estimate_solution(call, values[0], result, operands);
  if (routine == det || routine == slogdet) return estimate_determinant(call, values[0], result, operands[0]);

  // No eigenvalue or singular value moves further than the matrix does. Vectors have no one right value.
  const Bounds moved = moved_matrix(call, operands[0]);
  const double distance = std::sqrt(
      2 * std::inner_product(moved.elements().begin(), moved.elements().end(), moved.elements().begin(), 0.0));
  const bool are_values = (routine == eigh && call.component() == 0) || (routine == svd && call.component() == 1);
  return with_errors(result, {1, std::ssize(result), [&](auto, auto) { return distance; }}, are_values);
}

}  // namespace tensorc::testing
