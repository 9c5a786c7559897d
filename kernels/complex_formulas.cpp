#include "kernels/complex_formulas.hpp"

#include <complex>
#include <limits>
#include <numbers>

#include "ir/types.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::kernels {
namespace {

Expr with_parts_swapped(const Expr& z) { return from_parts(imag(z), real(z)); }

/// The inverse sine and cosine, from the roots of `1 - z` and `1 + z` (Kahan, 1987). Far out, they are logarithms.
struct Arc {
  explicit Arc(const Expr& z)
      : x(real(z)),
        y(imag(z)),
        is_far(dwarfs_one(x) | dwarfs_one(y)),
        // Only a subtraction leaves the sign of the imaginary part's zero as it is.
        below(sqrt(-(z - 1))),
        above(sqrt(z - -1)) {}

  Expr real_asin() const { return atan2(x, where(is_far, y * side_of(y), real(below * above))); }

  Expr real_acos() const {
    const Expr angle = atan2(where(is_far, y * side_of(y), real(below)), where(is_far, x, real(above)));
    return where(is_far, angle, 2 * angle);
  }

  /// The imaginary part of the inverse sine.
  Expr height() const {
    const Expr far = side_of(y) * (log(hypot(x / 2, y / 2)) + 2 * std::numbers::ln2);
    return where(is_far, far, asinh(imag(conj(below) * above)));
  }

  Expr x;
  Expr y;
  Expr is_far;
  Expr below;
  Expr above;
};

}  // namespace

Expr side_of(const Expr& x) { return stop_gradient(copysign(1, x)); }
Expr dwarfs_one(const Expr& x) { return abs(x) > 1 / ir::unit_roundoff(x.dtype()); }

Expr from_parts(const Expr& x, const Expr& y) {
  using Limits = std::numeric_limits<double>;
  // The other part of each term is -0, which changes nothing that it is added to.
  const auto upward = [](double size) { return std::complex(-0.0, size); };
  const Expr size = y * side_of(y);
  const Expr up =
      where(isnan(y), upward(Limits::quiet_NaN()), where(isinf(y), upward(Limits::infinity()), size * upward(1)));
  return conj(astype(x, up.dtype())) + where(signbit(y), conj(up), up);
}

Formula turned(const Formula& f) {
  return [=](const Expr& z) { return with_parts_swapped(f(with_parts_swapped(z))); };
}

Expr complex_cosh(const Expr& z) { return conj(cos(with_parts_swapped(z))); }

Expr complex_asin(const Expr& z) {
  const Arc arc(z);
  return from_parts(arc.real_asin(), arc.height());
}

Expr complex_acos(const Expr& z) {
  const Arc arc(z);
  return from_parts(arc.real_acos(), -arc.height());
}

Expr complex_acosh(const Expr& z) {
  const Arc arc(z);
  return from_parts(side_of(arc.y) * arc.height(), side_of(arc.y) * arc.real_acos());
}

Expr complex_atanh(const Expr& z) {
  const Expr side = side_of(real(z));
  const Expr x = real(z) * side;
  const Expr y = imag(z);
  const Expr to_pole = hypot(1 - x, y);
  const Expr stretch =
      where(to_pole < 0.5, (log(hypot(1 + x, y)) - log(to_pole)) / 2, log1p(x / to_pole * 4 / to_pole) / 4);
  const Expr angle = where(isinf(y), side_of(y) * std::numbers::pi, atan2(y, ((1 - x) * (1 + x) - y * y) / 2));
  return from_parts(side * where(isinf(z), 0, stretch), angle / 2);
}

}  // namespace tensorc::kernels
