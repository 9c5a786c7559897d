#include "ir/tensor/reference_routines.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numeric>
#include <utility>

#include "ir/types.hpp"

namespace tensorc::ir {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr int most_sweeps = 60;

/// `T` is double or its complex type.
template <typename T>
struct Dense {
  Dense(std::int64_t height, std::int64_t width, T fill = 0)
      : rows(height), columns(width), all(height * width, fill) {}
  Dense(const MatrixShape& shape, const Numbers& numbers) : Dense(shape.rows, shape.columns) {
    for (std::size_t n = 0; n < all.size(); ++n) {
      if constexpr (std::same_as<T, double>) all[n] = as_complex(numbers[n]).real();
      if constexpr (!std::same_as<T, double>) all[n] = as_complex(numbers[n]);
    }
  }
  static Dense identity(std::int64_t height, std::int64_t width) {
    Dense eye(height, width);
    for (std::int64_t i = 0; i < std::min(height, width); ++i) eye(i, i) = 1;
    return eye;
  }

  T& operator()(std::int64_t i, std::int64_t j) { return all[i * columns + j]; }
  T operator()(std::int64_t i, std::int64_t j) const { return all[i * columns + j]; }

  /// Row i of the result is row `order[i]`; or the same for columns.
  Dense picked(const std::vector<std::int64_t>& order, bool by_rows) const {
    Dense result = *this;
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) result(i, j) = by_rows ? (*this)(order[i], j) : (*this)(i, order[j]);
    }
    return result;
  }

  std::int64_t rows;
  std::int64_t columns;
  std::vector<T> all;
};

template <typename T>
class Routines {
 public:
  using Matrix = Dense<T>;
  using Results = std::vector<Matrix>;

  static Results run(const Call& call, const Matrix& a, const Matrix& b) {
    switch (call.routine) {
      case Routine::cholesky: return {cholesky(a)};
      case Routine::solve_triangular: return {substituted(a, b, call.triangle)};
      case Routine::lu: return Elimination(a).results();
      case Routine::qr: {
        Results factors = if_finite(a, qr);
        for (std::int64_t i = 0; i < a.columns; ++i) std::fill_n(&factors[1](i, 0), i, T(0));
        return factors;
      }
      case Routine::eigh: return if_finite(a, eigh);
      case Routine::svd: return if_finite(a, svd);
      case Routine::band_cholesky: return {band_cholesky(a, call.below)};
      case Routine::band_solve: {
        const Elimination lu(from_band(a, call.below), call.pivots);
        return {lu.solve(b), lu.pivots()};
      }
      case Routine::solve: return {Elimination(a).solve(b)};
      case Routine::det: return {{1, 1, Elimination(a).determinant()}};
      case Routine::slogdet: return slogdet(Elimination(a).pivots());
      case Routine::adjugate: return {adjugate(a)};
      case Routine::argsort:
      case Routine::sort:
      case Routine::posdef: break;
    }
    return {a};
  }

 private:
  static T conjugate(T x) {
    if constexpr (std::same_as<T, double>) return x;
    if constexpr (!std::same_as<T, double>) return std::conj(x);
  }
  static T failure() { return T(1) * not_a_number; }  // In both parts, since 0 * NaN is NaN.
  static T phase_of(T x) { return x == T(0) ? T(1) : x / std::abs(x); }

  static std::vector<std::int64_t> counting(std::int64_t n) {
    std::vector<std::int64_t> numbers(n);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }

  static Matrix cholesky(const Matrix& a) {
    Matrix l(a.rows, a.rows);
    bool has_failed = false;
    for (std::int64_t i = 0; i < a.rows; ++i) {
      for (std::int64_t j = 0; j <= i; ++j) {
        T rest = a(i, j);
        for (std::int64_t k = 0; k < j; ++k) rest -= l(i, k) * conjugate(l(j, k));
        has_failed = has_failed || (j == i && !(std::real(rest) > 0));
        l(i, j) = j == i ? std::sqrt(std::real(rest)) : rest / std::real(l(j, j));
      }
    }
    for (std::int64_t i = 0; has_failed && i < a.rows; ++i) std::fill_n(&l(i, 0), i + 1, failure());
    return l;
  }

  static Matrix substituted(const Matrix& t, Matrix x, Triangle triangle) {
    const auto row_at = [&](std::int64_t step) { return triangle.lower ? step : t.rows - 1 - step; };
    for (std::int64_t step = 0; step < t.rows; ++step) {
      const std::int64_t i = row_at(step);
      for (std::int64_t j = 0; j < x.columns; ++j) {
        for (std::int64_t earlier = 0; earlier < step; ++earlier)
          x(i, j) -= t(i, row_at(earlier)) * x(row_at(earlier), j);
        if (!triangle.unit) x(i, j) /= t(i, i);
      }
    }
    return x;
  }

  struct Elimination {
    explicit Elimination(Matrix a, bool exchanges = true) : factors(std::move(a)), order(counting(factors.rows)) {
      const auto size = [&](std::int64_t i, std::int64_t j) {
        return std::abs(std::real(factors(i, j))) + std::abs(std::imag(factors(i, j)));
      };
      for (std::int64_t k = 0; k < factors.rows; ++k) {
        std::int64_t best = k;
        for (std::int64_t i = k; exchanges && i < factors.rows; ++i) best = size(i, k) > size(best, k) ? i : best;
        if (best != k) {
          std::swap_ranges(&factors(k, 0), &factors(k, 0) + factors.rows, &factors(best, 0));
          std::swap(order[k], order[best]);
          sign = -sign;
        }
        for (std::int64_t i = k + 1; i < factors.rows; ++i) {
          if (factors(k, k) != T(0)) factors(i, k) /= factors(k, k);
          for (std::int64_t j = k + 1; j < factors.rows; ++j) factors(i, j) -= factors(i, k) * factors(k, j);
        }
      }
    }

    Results results() const {
      Matrix places(1, factors.rows);
      std::ranges::transform(order, places.all.begin(), [](std::int64_t row) { return static_cast<double>(row); });
      return {factors, places, {1, 1, sign}};
    }

    Matrix pivots() const {
      Matrix diagonal(1, factors.rows);
      for (std::int64_t i = 0; i < factors.rows; ++i) diagonal(0, i) = i == 0 ? sign * factors(i, i) : factors(i, i);
      return diagonal;
    }

    T determinant() const {
      T product = sign;
      for (std::int64_t i = 0; i < factors.rows; ++i) product *= factors(i, i);
      return product;
    }

    Matrix solve(const Matrix& b) const {
      if (std::ranges::count(pivots().all, T(0)) > 0) return {b.rows, b.columns, failure()};
      return substituted(factors, substituted(factors, b.picked(order, true), {true, true}), {false, false});
    }

    Matrix factors;
    std::vector<std::int64_t> order;
    double sign = 1;
  };

  static Results slogdet(const Matrix& pivots) {
    T sign = 1;
    double logarithm = 0;
    for (const T pivot : pivots.all) {
      sign *= pivot == T(0) ? T(0) : phase_of(pivot);
      logarithm += std::log(std::abs(pivot));
    }
    return {{1, 1, sign}, {1, 1, logarithm}};
  }

  /// By cofactors where there is no inverse.
  static Matrix adjugate(const Matrix& a) {
    const Elimination lu(a);
    const T determinant = lu.determinant();
    Matrix result = lu.solve(Matrix::identity(a.rows, a.rows));
    for (T& element : result.all) element *= determinant;
    for (std::int64_t at = 0; determinant == T(0) && at < a.rows * a.rows; ++at) {
      Matrix replaced = a;
      for (std::int64_t i = 0; i < a.rows; ++i) replaced(i, at / a.rows) = i == at % a.rows ? 1 : 0;
      result.all[at] = Elimination(replaced).determinant();
    }
    return result;
  }

  static Matrix from_band(const Matrix& band, std::int64_t below) {
    Matrix a(band.rows, band.rows);
    for (std::int64_t i = 0; i < band.rows; ++i) {
      for (std::int64_t j = std::max<std::int64_t>(i - below, 0); j < std::min(i - below + band.columns, a.rows); ++j)
        a(i, j) = band(i, j - i + below);
    }
    return a;
  }

  static Matrix band_cholesky(Matrix band, std::int64_t below) {
    const Matrix l = cholesky(from_band(band, below));
    if (std::isnan(std::real(l(0, 0)))) return {band.rows, band.columns, failure()};
    for (std::int64_t i = 0; i < band.rows; ++i) {
      for (std::int64_t k = 0; k <= below; ++k) band(i, k) = i + k < below ? 0 : l(i, i + k - below);
    }
    return band;
  }

  static Results if_finite(const Matrix& a, Results (*routine)(Matrix)) {
    if (std::ranges::all_of(a.all, [](T x) { return std::isfinite(std::abs(x)); })) return routine(a);
    Results results = routine({a.rows, a.columns});
    for (Matrix& result : results) std::ranges::fill(result.all, failure());
    return results;
  }

  static double length_of(const Matrix& a, std::int64_t column, std::int64_t first_row = 0) {
    double length = 0;
    for (std::int64_t i = first_row; i < a.rows; ++i) length = std::hypot(length, std::abs(a(i, column)));
    return length;
  }

  /// Reflection k is I - scale v v^H, where v is 1 at k, and below that column k of `a`.
  static Results qr(Matrix a) {
    const auto reflect = [&](Matrix& x, std::int64_t k, T scale, std::int64_t first_column) {
      for (std::int64_t j = first_column; j < x.columns; ++j) {
        T along = x(k, j);
        for (std::int64_t i = k + 1; i < a.rows; ++i) along += conjugate(a(i, k)) * x(i, j);
        for (std::int64_t i = k; i < a.rows; ++i) x(i, j) -= scale * along * (i == k ? T(1) : a(i, k));
      }
    };
    std::vector<T> scales(a.columns);
    Matrix r(a.columns, a.columns);
    for (std::int64_t k = 0; k < a.columns; ++k) {
      const T head = a(k, k);
      if (length_of(a, k, k + 1) != 0 || std::imag(head) != 0) {
        const double image = -std::copysign(length_of(a, k, k), std::real(head));
        scales[k] = (image - head) / image;
        for (std::int64_t i = k + 1; i < a.rows; ++i) a(i, k) /= head - image;
        a(k, k) = image;
        reflect(a, k, conjugate(scales[k]), k + 1);
      }
      std::copy_n(&a(k, k), a.columns - k, &r(k, k));
    }
    Matrix q = Matrix::identity(a.rows, a.columns);
    for (std::int64_t k = a.columns; k-- > 0;) reflect(q, k, scales[k], 0);
    return {q, r};
  }

  /// Mixes two columns so that the Hermitian matrix [[first, between], [., second]] becomes diagonal.
  struct Rotation {
    Rotation(double first, T between, double second) : phase(phase_of(between)) {
      const double ratio = (second - first) / (2 * std::abs(between));
      const double tangent = std::copysign(1.0, ratio) / (std::abs(ratio) + std::hypot(1.0, ratio));
      cosine = 1 / std::hypot(1.0, tangent);
      sine = tangent * cosine;
    }

    void apply(T& x, T& y, bool conjugates = false) const {
      const T turn = conjugates ? conjugate(phase) : phase;
      std::tie(x, y) = std::pair(cosine * x - sine * conjugate(turn) * y, sine * turn * x + cosine * y);
    }
    void apply(Matrix& a, std::int64_t p, std::int64_t q) const {
      for (std::int64_t i = 0; i < a.rows; ++i) apply(a(i, p), a(i, q));
    }

    T phase;
    double cosine;
    double sine;
  };

  /// Visits all pairs again and again, for as long as `turn` changes one.
  static void sweep(std::int64_t n, const auto& turn) {
    bool has_changed = true;
    for (int round = 0; round < most_sweeps && std::exchange(has_changed, false); ++round) {
      for (std::int64_t p = 0; p < n; ++p) {
        for (std::int64_t q = p + 1; q < n; ++q) has_changed = turn(p, q) || has_changed;
      }
    }
  }

  static std::vector<std::int64_t> rising(const Matrix& values, double sign) {
    std::vector<std::int64_t> order = counting(values.columns);
    std::ranges::stable_sort(order, {}, [&](std::int64_t j) { return sign * std::real(values(0, j)); });
    return order;
  }

  static Results eigh(Matrix a) {
    for (std::int64_t i = 0; i < a.rows; ++i) {
      for (std::int64_t j = 0; j < i; ++j) a(j, i) = conjugate(a(i, j));
      a(i, i) = std::real(a(i, i));
    }
    Matrix v = Matrix::identity(a.rows, a.rows);
    sweep(a.rows, [&](std::int64_t p, std::int64_t q) {
      if (std::abs(a(p, q)) <= 0x1p-60 * std::max(std::abs(a(p, p)), std::abs(a(q, q)))) return false;
      const Rotation rotation(std::real(a(p, p)), a(p, q), std::real(a(q, q)));
      rotation.apply(a, p, q);
      rotation.apply(v, p, q);
      for (std::int64_t j = 0; j < a.rows; ++j) rotation.apply(a(p, j), a(q, j), true);
      a(p, q) = a(q, p) = 0;
      return true;
    });
    Matrix values(1, a.rows);
    for (std::int64_t i = 0; i < a.rows; ++i) values(0, i) = std::real(a(i, i));
    const std::vector<std::int64_t> order = rising(values, 1);
    return {values.picked(order, false), v.picked(order, false)};
  }

  /// The columns are turned until they are orthogonal. Their QR then has a U even where one of them vanishes.
  static Results svd(Matrix a) {
    Matrix v = Matrix::identity(a.columns, a.columns);
    sweep(a.columns, [&](std::int64_t p, std::int64_t q) {
      const double first = length_of(a, p);
      const double second = length_of(a, q);
      T cosine = 0;
      for (std::int64_t i = 0; i < a.rows; ++i) cosine += conjugate(a(i, p) / first) * (a(i, q) / second);
      if (!(std::abs(cosine) > 0x1p-52)) return false;
      const Rotation rotation(first / second, cosine, second / first);
      rotation.apply(a, p, q);
      rotation.apply(v, p, q);
      return true;
    });
    Matrix values(1, a.columns);
    for (std::int64_t j = 0; j < a.columns; ++j) values(0, j) = length_of(a, j);
    const std::vector<std::int64_t> order = rising(values, -1);
    Results factors = qr(a.picked(order, false));
    for (std::int64_t at = 0; at < a.rows * a.columns; ++at)
      factors[0].all[at] *= phase_of(factors[1](at % a.columns, at % a.columns));
    return {factors[0], values.picked(order, false), v.picked(order, false)};
  }
};

template <typename T>
std::vector<Numbers> results_in(const Call& call, std::span<const Numbers> operands) {
  const Dense<T> first(call.operands.front(), operands.front());
  const Dense<T> last(call.operands.back(), operands.back());
  std::vector<Numbers> results;
  for (const Dense<T>& result : Routines<T>::run(call, first, last))
    results.emplace_back(result.all.begin(), result.all.end());
  return results;
}

bool comes_before(const Number& a, const Number& b) {
  if (const auto* const real = std::get_if<double>(&a))
    return !std::isnan(*real) && (std::isnan(std::get<double>(b)) || *real < std::get<double>(b));
  if (const auto* const natural = std::get_if<std::uint64_t>(&a)) return *natural < std::get<std::uint64_t>(b);
  return std::get<std::int64_t>(a) < std::get<std::int64_t>(b);
}

Numbers sorted(const Numbers& row, bool gives_places) {
  std::vector<std::int64_t> places(row.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, comes_before, [&](std::int64_t place) { return row[place]; });
  Numbers result;
  for (const std::int64_t place : places) result.push_back(gives_places ? Number(place) : row[place]);
  return result;
}

}  // namespace

std::vector<Numbers> results_of(const Call& call, std::span<const Numbers> operands, DType dtype) {
  if (is_sort(call.routine)) return {sorted(operands.front(), call.routine == Routine::argsort)};
  std::vector<Numbers> results =
      is_complex(dtype) ? results_in<std::complex<double>>(call, operands) : results_in<double>(call, operands);
  for (int n = 0; n < std::ssize(results); ++n) {
    const DType wide = result_type_of(call, n, is_complex(dtype) ? DType::c128 : DType::f64);
    for (Number& element : results[n]) element = convert(element, wide);
  }
  return results;
}

}  // namespace tensorc::ir
