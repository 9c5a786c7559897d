#include "ir/tensor/solvers.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "ir/types.hpp"

namespace tensorc::ir {
namespace {

Number minus_product(const Number& rest, const Number& a, const Number& b, DType dtype) {
  return evaluate(Op::sub, dtype, std::array{rest, evaluate(Op::mul, dtype, std::array{a, b})});
}

Numbers failed_factor(std::int64_t n, DType dtype) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  Numbers factor;
  for (std::int64_t at = 0; at < n * n; ++at) {
    factor.push_back(convert(at % n <= at / n ? std::complex(nan, nan) : 0.0, dtype));
  }
  return factor;
}

}  // namespace

Numbers factor_of(const Numbers& matrix, std::int64_t n, DType dtype) {
  const DType wide = is_complex(dtype) ? DType::c128 : DType::f64;
  Numbers factor(matrix.size(), convert(false, wide));
  for (std::int64_t i = 0; i < n; ++i) {
    for (std::int64_t j = 0; j <= i; ++j) {
      Number rest = matrix[i * n + j];
      for (std::int64_t k = 0; k < j; ++k) {
        rest = minus_product(rest, factor[i * n + k], convert(std::conj(as_complex(factor[j * n + k])), wide), wide);
      }
      const double pivot = as_complex(rest).real();
      if (j == i && !(pivot > 0)) return failed_factor(n, wide);
      factor[i * n + j] =
          j == i ? convert(std::sqrt(pivot), wide) : evaluate(Op::div, wide, std::array{rest, factor[j * n + j]});
    }
  }
  return factor;
}

Numbers solution_of(const Numbers& system, std::int64_t n, Triangle triangle, DType dtype) {
  const std::int64_t width = std::ssize(system) / n;
  const std::int64_t m = width - n;
  const auto row_at = [&](std::int64_t step) { return triangle.lower ? step : n - 1 - step; };
  Numbers solution(n * m);
  for (std::int64_t step = 0; step < n; ++step) {
    const std::int64_t i = row_at(step);
    for (std::int64_t j = 0; j < m; ++j) {
      Number rest = system[i * width + n + j];
      for (std::int64_t earlier = 0; earlier < step; ++earlier) {
        const std::int64_t k = row_at(earlier);
        rest = minus_product(rest, system[i * width + k], solution[k * m + j], dtype);
      }
      solution[i * m + j] = triangle.unit ? rest : evaluate(Op::div, dtype, std::array{rest, system[i * width + i]});
    }
  }
  return solution;
}

Numbers result_of_solver(const Definition& solver, const Numbers& body) {
  const std::int64_t n = solver.shape()[solver.rank() - 2];
  if (solver.kind() == Definition::Kind::cholesky) return factor_of(body, n, solver.dtype());
  return solution_of(body, n, solver.triangle(), solver.dtype());
}

}  // namespace tensorc::ir
