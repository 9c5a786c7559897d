// Elementwise ops that are formulas of the others. Each avoids the overflow and the cancellation of the textbook's.

#include <cmath>
#include <limits>
#include <numbers>

#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/complex_formulas.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;
using std::numbers::ln2;

constexpr double infinite = std::numeric_limits<double>::infinity();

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

/// An odd function, from its values on the right of zero.
Formula odd(const Formula& on_the_right) {
  return [=](const Expr& x) { return side_of(x) * on_the_right(x * side_of(x)); };
}

Formula part_by_part(const Formula& f) {
  return [=](const Expr& z) { return from_parts(f(real(z)), f(imag(z))); };
}

/// `log(1 + near)`, which far from zero is `log(2 * x)`.
Expr logarithm_or_asymptote(const Expr& x, const Expr& near) {
  const Expr is_far = dwarfs_one(x);
  return log1p(where(is_far, x, near)) + where(is_far, astype(ln2, x.dtype()), 0);
}

Expr right_asinh(const Expr& x) { return logarithm_or_asymptote(x, x + x * x / (1 + sqrt(1 + x * x))); }

/// The product keeps the digits. At its zeros, it would make NaN of a root's infinite derivative.
Expr one_minus_square(const Expr& x) { return where(abs(x) == 1, 1 - x * x, (1 - x) * (1 + x)); }
Expr other_leg(const Expr& x) { return sqrt(one_minus_square(x)); }

/// `near(expm1(x))`, or else `exp(x) / 2`. That goes by the half angle, whose exponential overflows no sooner.
Expr hyperbolic(const Expr& x, const Formula& near) {
  const Expr is_far = x > 80;
  const Expr rise = expm1(where(is_far, x / 2, x));
  return where(is_far, rise / 2 * rise, near(rise));
}

Expr nearest_even(const Expr& x) {
  const Expr below = floor(abs(x));
  const Expr gap = abs(x) - below;
  const Expr is_odd = floor(below / 2) * 2 != below;
  return stop_gradient(copysign(where((gap > 0.5) | ((gap == 0.5) & is_odd), below + 1, below), x));
}

/// The nearest multiple of `10 ** digits`, with all of a 64-bit integer's digits.
Expr nearest_multiple(const Expr& x, std::int64_t digits) {
  return map_elements("round", {x}, [&](const Elements& e) {
    const Expr wide = astype(to_expr(e[0]), sum_type(x.dtype()));
    if (digits > (ir::is_unsigned(wide.dtype()) ? 19 : 18)) return ir::zero(x.dtype());
    const Expr unit = pow(10, digits);
    const Expr count = floor_divide(wide, unit);
    const Expr goes_up = wide % unit + (count & 1) > floor_divide(unit, 2);
    return at(astype((count + goes_up) * unit, x.dtype()), {});
  });
}

/// A power of the base gives a whole number, which the division alone can miss by a rounding.
Expr logarithm(std::string_view op, const Expr& x, double of_base) {
  const auto of_real = [&](const Expr& a) {
    const Expr y = log(a) / of_base;
    const Expr gap = floor(y + 0.5) - y;
    return y + stop_gradient(where(abs(gap) <= abs(y) * (3 * ir::unit_roundoff(a.dtype())), gap, 0));
  };
  const auto of_complex = [&](const Expr& z) {
    return part_by_part([&](const Expr& part) { return part / of_base; })(log(z));
  };
  return by_formula(op, x, of_real, of_complex);
}

/// A literal beyond the range of an integer type limits nothing on that side.
bool is_beyond(const Expr& limit, DType dtype, bool is_upper) {
  const std::optional<ir::Wide> value = as_literal(limit) ? integer_constant(as_element(limit)->scalar) : std::nullopt;
  if (!value || !ir::is_integer(dtype)) return false;
  return is_upper ? *value > range_of(dtype).hi : *value < range_of(dtype).lo;
}

}  // namespace

Expr tan(const Expr& x) {
  return by_formula(
      "tan", x, [](const Expr& a) { return sin(a) / cos(a); }, turned([](const Expr& z) { return tanh(z); }));
}

Expr sinh(const Expr& x) {
  const auto on_the_right = [](const Expr& a) {
    return hyperbolic(a, [](const Expr& rise) { return (rise + rise / (rise + 1)) / 2; });
  };
  return by_formula("sinh", x, odd(on_the_right), turned([](const Expr& z) { return sin(z); }));
}

Expr cosh(const Expr& x) {
  const auto of_real = [](const Expr& a) {
    return hyperbolic(a * side_of(a), [](const Expr& rise) { return 1 + rise / 2 * (rise / (rise + 1)); });
  };
  return by_formula("cosh", x, of_real, complex_cosh);
}

Expr asin(const Expr& x) {
  return by_formula("asin", x, [](const Expr& a) { return atan2(a, other_leg(a)); }, complex_asin);
}

Expr acos(const Expr& x) {
  return by_formula("acos", x, [](const Expr& a) { return atan2(other_leg(a), a); }, complex_acos);
}

Expr atan(const Expr& x) {
  return by_formula("atan", x, [](const Expr& a) { return atan2(a, 1); }, turned(complex_atanh));
}

Expr asinh(const Expr& x) { return by_formula("asinh", x, odd(right_asinh), turned(complex_asin)); }

Expr acosh(const Expr& x) {
  const auto of_real = [](const Expr& a) {
    return where(a < 1, std::numeric_limits<double>::quiet_NaN(),
                 logarithm_or_asymptote(a, a - 1 + sqrt(0 - one_minus_square(a))));
  };
  return by_formula("acosh", x, of_real, complex_acosh);
}

Expr atanh(const Expr& x) {
  // At the pole, the quotient alone has the right derivative.
  const auto on_the_right = [](const Expr& a) {
    const Expr quotient = 2 * a / (1 - a);
    return where(a == 1, quotient, log1p(quotient) / 2);
  };
  return by_formula("atanh", x, odd(on_the_right), complex_atanh);
}

Expr log2(const Expr& x) { return logarithm("log2", x, ln2); }
Expr log10(const Expr& x) { return logarithm("log10", x, std::numbers::ln10); }

Expr cbrt(const Expr& x) {
  require_real("cbrt", x);
  return by_formula("cbrt", x, odd([](const Expr& a) {
                      // A step of Newton's makes up for the rounded logarithm. At 0 and inf, any root will do.
                      const Expr root = exp(log(a) * (1.0 / 3));
                      return where((a > 0) & (a < infinite), root + (a / (root * root) - root) * (1.0 / 3), sqrt(a));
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
  const std::int64_t digits = std::abs(std::int64_t{decimals});
  if (is_whole) return nearest_multiple(x, digits);
  const double scale = std::pow(10.0, digits);
  // Where scaling overflows, there is nothing to round, or nothing is left.
  const auto of_real = [&](const Expr& a) {
    if (decimals == 0) return nearest_even(a);
    if (decimals > 0) return where(isfinite(a * scale), nearest_even(a * scale) / scale, stop_gradient(a));
    const Expr count = nearest_even(a / scale);
    return where(isinf(a), stop_gradient(a), where(count == 0, count, count * scale));
  };
  return by_formula("round", x, of_real, part_by_part(of_real));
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
    const auto stepped = [&](const Expr& from) {
      return from + stop_gradient(way * (abs(from) * (roundoff * (1 + 2 * roundoff))));
    };
    const Expr evenly = side_of(a) * (a * side_of(a) + way * side_of(a) * least);  // A zero gets the sign of a.
    const Expr small = where(abs(a) < least / roundoff, evenly, stepped(a / roundoff) * roundoff);
    const Expr next = where(isinf(a), -way * greatest, where(abs(a) < least / roundoff / roundoff, small, stepped(a)));
    return where(isnan(b) | (a == b), b, next);
  });
}

Expr clip(const Expr& x, const std::optional<Expr>& min, const std::optional<Expr>& max) {
  const DType dtype = common_type({x, min.value_or(x), max.value_or(x)});
  const Expr typed = is_weak(x) || x.dtype() == dtype ? unchanged(x) : astype(x, dtype);
  const Expr raised = min && !is_beyond(*min, dtype, false) ? maximum(typed, *min) : typed;
  return max && !is_beyond(*max, dtype, true) ? minimum(raised, *max) : raised;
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
