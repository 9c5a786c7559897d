// Elementwise ops that are formulas of the others. Each avoids the overflow and the cancellation of the textbook's.

#include <cmath>
#include <limits>
#include <numbers>

#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;
using std::numbers::ln2;

constexpr double infinite = std::numeric_limits<double>::infinity();
constexpr std::complex<double> unit_i(0, 1);

using Formula = std::function<Expr(const Expr&)>;

/// One definition, whose formula gets single elements in the type that `dtype` is computed in.
Expr by_formula(std::string_view op, const Expr& x, const Expr& y, DType dtype,
                const std::function<Expr(const Expr&, const Expr&)>& formula) {
  return map_elements(op, {x, y}, [&](const Elements& e) {
    const auto wide = [&](const Element& each) {
      return astype(to_expr({promoted(op, each, dtype)}), ir::compute_type(dtype));
    };
    return at(astype(formula(wide(e[0]), wide(e[1])), dtype), {});
  });
}

Expr by_formula(std::string_view op, const Expr& x, const Formula& formula) {
  return by_formula(op, x, x, inexact_type(x.dtype()), [&](const Expr& a, const Expr&) { return formula(a); });
}

Expr by_formula(std::string_view op, const Expr& x, const Formula& of_real, const Formula& of_complex) {
  return by_formula(op, x, ir::is_complex(x.dtype()) ? of_complex : of_real);
}

void require_real(std::string_view op, const Expr& x) {
  if (ir::is_complex(x.dtype())) fail("{}: does not take {}", op, describe(x));
}

/// 1 or -1, also at zero. `x * side_of(x)` is `abs(x)` with a derivative there.
Expr side_of(const Expr& x) { return stop_gradient(copysign(1, real(x))); }

/// An odd function, from its values on the right of zero.
Formula odd(const Formula& on_the_right) {
  return [=](const Expr& x) { return side_of(x) * on_the_right(x * side_of(x)); };
}

/// An odd function that commutes with `conj`, from its values in the first quadrant. The sign of a zero then chooses
/// the side of a branch cut. With `turned` it is `-i * f(i * z)`.
Formula by_quadrant(const Formula& f, bool turned) {
  return [=](const Expr& z) {
    const Expr right = side_of(z);
    const Expr up = side_of(imag(z));
    const Expr x = real(z) * right;
    const Expr y = imag(z) * up;
    const Expr w = f(turned ? y + unit_i * x : x + unit_i * y);
    return right * (turned ? imag(w) : real(w)) + unit_i * (up * (turned ? real(w) : imag(w)));
  };
}

/// `log(1 + near)`, which far from zero is `log(2 * x)`.
Expr logarithm_or_asymptote(const Expr& x, const Expr& near) {
  const Expr is_far = abs(x) > 1 / ir::unit_roundoff(x.dtype());
  return log1p(where(is_far, x, near)) + where(is_far, astype(ln2, x.dtype()), 0);
}

Expr right_asinh(const Expr& x) { return logarithm_or_asymptote(x, x + x * x / (1 + sqrt(1 + x * x))); }
Expr quadrant_atanh(const Expr& z) { return (log1p(z) - log1p(-z)) / 2; }
Expr complex_acos(const Expr& z) { return std::numbers::pi / 2 - by_quadrant(right_asinh, true)(z); }
Expr other_leg(const Expr& x) { return sqrt((1 - x) * (1 + x)); }

Expr nearest_even(const Expr& x) {
  if (ir::is_complex(x.dtype())) return nearest_even(real(x)) + unit_i * nearest_even(imag(x));
  // From this size on all numbers are whole, so adding it rounds.
  const double whole = 0.5 / ir::unit_roundoff(x.dtype());
  return stop_gradient(copysign(where(abs(x) < whole, abs(x) + whole - whole, x), x));
}

/// A power of the base gives a whole number, which the division alone can miss by a rounding.
Expr logarithm(std::string_view op, const Expr& x, double of_base) {
  const auto quotient = [=](const Expr& a) { return log(a) / of_base; };
  const auto exact = [&](const Expr& a) {
    const Expr y = quotient(a);
    const Expr gap = nearest_even(y) - y;
    return y + stop_gradient(where(abs(gap) <= abs(y) * (3 * ir::unit_roundoff(a.dtype())), gap, 0));
  };
  return by_formula(op, x, exact, quotient);
}

}  // namespace

Expr tan(const Expr& x) {
  return by_formula(
      "tan", x, [](const Expr& a) { return sin(a) / cos(a); },
      [](const Expr& z) { return -unit_i * tanh(unit_i * z); });
}

// These two go by the half angle, whose exponential is finite wherever the result is.

Expr sinh(const Expr& x) {
  return by_formula("sinh", x, odd([](const Expr& a) {
                      const Expr rise = expm1(a / 2);
                      const Expr decay = 1 / (rise + 1);
                      return rise / 2 * (1 + decay) * (rise + 1 + decay);
                    }));
}

Expr cosh(const Expr& x) {
  return by_formula("cosh", x, [](const Expr& a) {
    const Expr root = exp(a * side_of(a) / 2);
    const Expr half = root / 2 * root;
    return half + 0.25 / half;
  });
}

Expr asin(const Expr& x) {
  return by_formula("asin", x, [](const Expr& a) { return atan2(a, other_leg(a)); }, by_quadrant(right_asinh, true));
}

Expr acos(const Expr& x) {
  return by_formula("acos", x, [](const Expr& a) { return atan2(other_leg(a), a); }, complex_acos);
}

Expr atan(const Expr& x) {
  return by_formula("atan", x, [](const Expr& a) { return atan2(a, 1); }, by_quadrant(quadrant_atanh, true));
}

Expr asinh(const Expr& x) { return by_formula("asinh", x, odd(right_asinh), by_quadrant(right_asinh, false)); }

Expr acosh(const Expr& x) {
  const auto of_real = [](const Expr& a) {
    return where(a < 1, std::numeric_limits<double>::quiet_NaN(),
                 logarithm_or_asymptote(a, a - 1 + sqrt((a - 1) * (a + 1))));
  };
  return by_formula("acosh", x, of_real, [](const Expr& z) { return unit_i * side_of(imag(z)) * complex_acos(z); });
}

Expr atanh(const Expr& x) {
  return by_formula("atanh", x, odd([](const Expr& a) { return log1p(2 * a / (1 - a)) / 2; }),
                    by_quadrant(quadrant_atanh, false));
}

Expr log2(const Expr& x) { return logarithm("log2", x, ln2); }
Expr log10(const Expr& x) { return logarithm("log10", x, std::numbers::ln10); }

Expr cbrt(const Expr& x) {
  require_real("cbrt", x);
  return by_formula("cbrt", x, odd([](const Expr& a) {
                      // A step of Newton's makes up for the rounded exponent.
                      const Expr root = pow(a, 1.0 / 3);
                      return where((a > 0) & (a < infinite), root + (a / (root * root) - root) / 3, root);
                    }));
}

Expr logaddexp(const Expr& x, const Expr& y) {
  require_real("logaddexp", x);
  require_real("logaddexp", y);
  return by_formula("logaddexp", x, y, inexact_type(x, y), [](const Expr& a, const Expr& b) {
    const Expr high = where(a > b, a, b);
    const Expr low = where(a > b, b, a);
    return where((a == b) & isinf(a), a, high + log1p(exp(low - high)));
  });
}

Expr trunc(const Expr& x) {
  if (!ir::is_inexact(x.dtype())) return unchanged(x);
  require_real("trunc", x);
  return by_formula("trunc", x, [](const Expr& a) { return where(a < 0, ceil(a), floor(a)); });
}

Expr round(const Expr& x, int decimals) {
  const bool is_whole = !ir::is_inexact(x.dtype());
  if (is_whole && decimals >= 0) return unchanged(x);
  if (is_whole) return astype(round(astype(x, DType::f64), decimals), x.dtype());
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return by_formula("round", x, [&](const Expr& a) {
    if (decimals == 0) return nearest_even(a);
    return decimals > 0 ? nearest_even(a * scale) / scale : nearest_even(a / scale) * scale;
  });
}

// A step of a little more than half a spacing rounds to the neighbour (Rump, Zimmermann, Boldo and Melquiond, 2009).
Expr nextafter(const Expr& x, const Expr& y) {
  require_real("nextafter", x);
  require_real("nextafter", y);
  const DType dtype = inexact_type(x, y);
  const double roundoff = dtype == DType::f16 ? 0x1p-11 : dtype == DType::bf16 ? 0x1p-8 : ir::unit_roundoff(dtype);
  const int greatest_exponent = dtype == DType::f16 ? 15 : dtype == DType::f64 ? 1023 : 127;
  const double least = std::ldexp(roundoff, 2 - greatest_exponent);
  const double greatest = std::ldexp(2 - 2 * roundoff, greatest_exponent);
  return by_formula("nextafter", x, y, dtype, [&](const Expr& a, const Expr& b) {
    const Expr way = where(b > a, astype(1, a.dtype()), -1);
    const auto stepped = [&](const Expr& from) { return from + way * (abs(from) * (roundoff * (1 + 2 * roundoff))); };
    const Expr small = where(abs(a) < least / roundoff, a + way * least, stepped(a / roundoff) * roundoff);
    const Expr next = where(isinf(a), -way * greatest, where(abs(a) < least / roundoff / roundoff, small, stepped(a)));
    return stop_gradient(where(isnan(b) | (a == b), b, next));
  });
}

Expr clip(const Expr& x, const std::optional<Expr>& min, const std::optional<Expr>& max) {
  const Expr raised = min ? maximum(x, *min) : unchanged(x);
  return max ? minimum(raised, *max) : raised;
}

Expr signbit(const Expr& x) {
  require_real("signbit", x);
  return (ir::is_float(x.dtype()) ? copysign(1, x) : x) < 0;
}

Expr isinf(const Expr& x) {
  if (ir::is_complex(x.dtype())) return isinf(real(x)) | isinf(imag(x));
  return ir::is_float(x.dtype()) ? abs(x) == infinite : isnan(x);
}

Expr isfinite(const Expr& x) {
  if (ir::is_complex(x.dtype())) return isfinite(real(x)) & isfinite(imag(x));
  return ir::is_float(x.dtype()) ? abs(x) < infinite : ~isnan(x);
}

}  // namespace tensorc
