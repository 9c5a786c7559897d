#include "tools/tensorc/check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <fmt/format.h>

#include "tensorc/internal.hpp"
#include "tools/tensorc/elements.hpp"

namespace tensorc::cli {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double tolerance_of(DType dtype, const Options& options) {
  switch (dtype) {
    case DType::bf16: return 5e-2;
    case DType::f16: return 1e-2;
    case DType::f32:
    case DType::c64: return options.tf32 ? 1e-2 : 1e-4;
    case DType::f64:
    case DType::c128: return 1e-10;
    default: return 0;
  }
}

std::optional<std::complex<double>> as_inexact(const Number& number) {
  if (const auto* real = std::get_if<double>(&number)) return *real;
  if (const auto* complex = std::get_if<std::complex<double>>(&number)) return *complex;
  return std::nullopt;
}

/// The median size of the elements that are finite and not zero, or 1 if there are none.
double typical_size(const Tensor& tensor) {
  std::vector<double> sizes;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double size = std::abs(as_inexact(element_at(tensor, i)).value_or(0));
    if (size != 0 && std::isfinite(size)) sizes.push_back(size);
  }
  if (sizes.empty()) return 1;
  const auto median = sizes.begin() + (std::ssize(sizes) - 1) / 2;
  std::ranges::nth_element(sizes, median);
  return *median;
}

double distance(double got, double wanted) {
  if (got == wanted || (std::isnan(got) && std::isnan(wanted))) return 0;
  return std::isfinite(got) && std::isfinite(wanted) ? std::abs(got - wanted) : infinity;
}

double relative_error(const Number& got, const Number& wanted, double typical) {
  const auto a = as_inexact(got);
  const auto b = as_inexact(wanted);
  if (!a || !b) return got == wanted ? 0 : infinity;
  const double error = std::max(distance(a->real(), b->real()), distance(a->imag(), b->imag()));
  if (error == infinity) return infinity;
  const double size = std::abs(*b);
  return error / (typical + (std::isfinite(size) ? size : 0));
}

Shape indices_of(std::int64_t position, const Shape& shape) {
  Shape indices(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) indices[axis] = position % shape[axis];
  return indices;
}

}  // namespace

Verdict check(const Tensor& result, const Tensor& reference, Tensors inputs, const Options& options) {
  double tolerance = tolerance_of(result.dtype(), options);
  for (const Tensor& input : inputs) tolerance = std::max(tolerance, tolerance_of(input.dtype(), options));

  const double typical = typical_size(reference);
  double worst_error = 0;
  std::int64_t worst = 0;
  std::int64_t wrong = 0;
  for (std::int64_t i = 0; i < result.size(); ++i) {
    const double error = relative_error(element_at(result, i), element_at(reference, i), typical);
    if (error > tolerance) ++wrong;
    if (error > worst_error) worst = i;
    worst_error = std::max(worst_error, error);
  }
  if (worst_error == 0) return {true, "equals the reference"};

  std::string summary = wrong == 0
                            ? "agrees with the reference"
                            : fmt::format("differs from the reference in {} of {} elements", wrong, result.size());
  summary += fmt::format("; the worst, at [{}], is {} for {}", fmt::join(indices_of(worst, result.shape()), ", "),
                         internal::scalar_text(element_at(result, worst), result.dtype()),
                         internal::scalar_text(element_at(reference, worst), result.dtype()));
  if (worst_error != infinity) summary += fmt::format(" (error {:.1e}, tolerance {:.0e})", worst_error, tolerance);
  return {wrong == 0, summary};
}

}  // namespace tensorc::cli
