// Each function reduces its argument to a short interval, and there evaluates a polynomial. Every polynomial
// interpolates the function named beside it at the Chebyshev nodes of its interval: mpmath's `chebyfit` at 50 digits,
// rounded to the type. No step needs a fused multiply-add to be accurate.

#include "compiler/emit/llvm_math.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "compiler/emit/llvm_cast.hpp"
#include "compiler/emit/llvm_lanes.hpp"

namespace tensorc::compiler::llvm_text {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Lowest power first.
using Coefficients = std::vector<double>;

/// All in which the functions differ between f32 and f64.
struct Format {
  DType bits;
  int fraction_bits;
  int bias;
  double ln2_high;  ///< Short enough that its product with any exponent is exact.
  double ln2_low;
  /// Terms that add up to pi / 2, as closely as the nearest approach of a float to a multiple of it needs. Each has
  /// 30 bits, but for f64's last, so that in f64 its product with a number up to `largest_angle` is exact.
  Coefficients half_pi;
  double quarter_pi_high;  ///< Short enough that its triple is exact.
  double quarter_pi_low;
  double erf_is_one;  ///< From here on.

  Coefficients exp;   ///< (e^r - 1 - r) / r^2, for |r| <= ln(2) / 2.
  Coefficients log;   ///< (2 atanh(s) / s - 2) / s^2 in s^2, for |s| <= 3 - 2 sqrt(2).
  Coefficients sin;   ///< (sin(r) / r - 1) / r^2 in r^2, for |r| <= pi / 4.
  Coefficients cos;   ///< (cos(r) - 1 + r^2 / 2) / r^4 in r^2, likewise.
  Coefficients atan;  ///< (atan(t) / t - 1) / t^2 in t^2, for |t| <= 1 / 2.
  Coefficients erf;   ///< erf(x) / x - 1 in x^2, for |x| <= 1.
  Coefficients erfc;  ///< erfc(x) e^(x^2) in (x - 2) / (x + 2), for 1 <= x <= `erf_is_one`.

  /// Adding this to a small number rounds it to an integer, which is then the low bits of the sum.
  double rounder() const { return std::ldexp(1.5, fraction_bits); }
};

constexpr double largest_angle = 0x1p23;

const Format& format_of(const Operand& x) {
  static const Format f32{
      .bits = DType::u32,
      .fraction_bits = 23,
      .bias = 127,
      .ln2_high = 0x1.62ep-1,
      .ln2_low = 0x1.0bfbe8p-15,
      .half_pi = {0x1.921fb548p0, -0x1.de973dc8p-31, -0x1.9d9cceb8p-62},
      .quarter_pi_high = 0x1.921fap-1,
      .quarter_pi_low = 0x1.54442ep-21,
      .erf_is_one = 4,
      .exp = {0.5, 0.16666576, 0.041666552, 0.008363293, 0.0013926326},
      .log = {0.66666687, 0.3998876, 0.29580986},
      .sin = {-0.16666664, 0.008332746, -0.00019587387},
      .cos = {0.041666664, -0.00138883, 2.4547437e-05},
      .atan = {-0.33333334, 0.19999875, -0.142798, 0.110068806, -0.08235506, 0.04225686},
      .erf = {0.12837917, -0.37612626, 0.11283594, -0.026854211, 0.0051890872, -0.00080168643, 7.875875e-05},
      .erfc = {0.25539565, -0.4271859, 0.24166402, -0.07897195, 0.0035926707, 0.0068373666},
  };
  static const Format f64{
      .bits = DType::u64,
      .fraction_bits = 52,
      .bias = 1023,
      .ln2_high = 0x1.62e42ffp-1,
      .ln2_low = -0x1.718432a1b0e26p-35,
      .half_pi = {0x1.921fb548p0, -0x1.de973dc8p-31, -0x1.9d9cceb8p-62, -0x1.1fc8f8cbb5bf7p-93},
      .quarter_pi_high = 0x1.921fb54442dp-1,
      .quarter_pi_low = 0x1.8469898cc517p-49,
      .erf_is_one = 6,
      .exp = {0.5, 0.1666666666666667, 0.04166666666666667, 0.008333333333326025, 0.001388888888888367,
              0.00019841269875205077, 2.4801587325822283e-05, 2.75572549134867e-06, 2.7557273295539724e-07,
              2.5105419192016337e-08, 2.091483135138041e-09},
      .log = {0.666666666666667, 0.3999999999989889, 0.28571428626253836, 0.22222211089379496, 0.1818289243253687,
              0.15331611722055008, 0.14617807153417325},
      .sin = {-0.16666666666666666, 0.008333333333330925, -0.00019841269836722418, 2.755731608381636e-06,
              -2.5051127944014184e-08, 1.5917848524808034e-10},
      .cos = {0.041666666666666664, -0.0013888888888887382, 2.480158729874307e-05, -2.7557317260008837e-07,
              2.087614382799313e-09, -1.1382456778061164e-11},
      .atan = {-0.3333333333333333, 0.19999999999999488, -0.14285714285599188, 0.11111111100917376,
               -0.09090908620322523, 0.07692294712540285, -0.06666435677235948, 0.05879578429582425,
               -0.05240099507994713, 0.04628024868570153, -0.03806653672057366, 0.025006503566489507,
               -0.009215792047089858},
      .erf = {0.12837916709551256, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777,
              0.0052239776071164225, -0.0008548325975389692, 0.00012055294904839707, -1.492473690741966e-05,
              1.6447424703317362e-06, -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10},
      .erfc = {0.25539567631050575, -0.4271858474139579, 0.24165819424246987, -0.07897858101585253, 0.00373289240349224,
               0.006997461747753573, -0.0008471431980760424, -0.0009819773208131022, 4.3554202452705896e-05,
               0.00017436697232946864, 2.754312818566672e-05, -2.7647305443610053e-05, -1.4067532694582058e-05,
               1.820143195975009e-06, 3.917059299925389e-06},
  };
  return x.type.element == DType::f32 ? f32 : f64;
}

Operand polynomial(const Operand& x, const Coefficients& coefficients) {
  Operand sum = x.like(coefficients.back());
  for (auto next = coefficients.rbegin() + 1; next != coefficients.rend(); ++next) sum = mul_add(sum, x, x.like(*next));
  return sum;
}

// These keep NaN, and are one instruction on x86.
Operand at_most(const Operand& x, double limit) { return select(x.like(limit) < x, x.like(limit), x); }
Operand at_least(const Operand& x, double limit) { return select(x < x.like(limit), x.like(limit), x); }

Operand magnitude(const Operand& x) { return intrinsic("fabs", {x}); }

/// 2^(n - bias), for the n in the low bits of `biased`.
Operand power_of_two(const Operand& biased, const Operand& model) {
  return bitcast(biased << biased.like(format_of(model).fraction_bits), model.type.element);
}

/// Whether one instruction multiplies this vector by any powers of two.
bool can_scale(const Operand& x) {
  return x.writer->has_feature("avx512dq") && x.type.lanes * size_of(x.type.element) == 64;
}

/// Calls an instruction of AVX-512 with all lanes on, which takes `x` and then a vector or an immediate.
Operand call_avx512(std::string_view name, const Operand& x, const Operand& other) {
  constexpr int current_rounding = 4;
  const bool is_f32 = x.type.element == DType::f32;
  Writer& writer = *x.writer;
  return writer.call(x.type, fmt::format("llvm.x86.avx512.mask.{}.{}.512", name, is_f32 ? "ps" : "pd"),
                     {x, other, x, writer.constant({is_f32 ? DType::i16 : DType::i8}, -1),
                      writer.constant({DType::i32}, current_rounding)});
}

/// x = k ln(2) + r.
struct ExpReduction {
  Operand exponent;  ///< k + offset, in its low bits.
  Operand r;
  Operand k;
};

ExpReduction reduce_for_exp(const Operand& x, int offset) {
  const Format& format = format_of(x);
  const Operand rounder = x.like(format.rounder() + offset);
  const Operand shifted = mul_add(x, x.like(std::numbers::log2e), rounder);
  const Operand k = shifted - rounder;
  const Operand r = mul_add(k, x.like(-format.ln2_low), mul_add(k, x.like(-format.ln2_high), x));
  return {bitcast(shifted, format.bits), r, k};
}

/// e^x - 1, where e^x is at least the least normal number, and at most twice the greatest.
Operand bounded_expm1(const Operand& x) {
  const Format& format = format_of(x);
  const auto [exponent, r, k] = reduce_for_exp(x, format.bias - 1);
  const Operand square = r * r;
  const Operand fraction = mul_add(square, polynomial(r, format.exp), r);
  // Half of 2^k (1 + fraction) - 1, since 2^k may overflow where the result does not.
  const Operand scale = power_of_two(exponent, x);
  const Operand half = mul_add(scale, fraction, scale - x.like(0.5));
  return half + half;
}

/// Whether a function that is x + O(x^2) rounds to x.
Operand is_negligible(const Operand& x) {
  return magnitude(x) < x.like(std::ldexp(1, -format_of(x).fraction_bits - 2));
}

/// log(x) + k ln(2) + correction, for a positive normal x and a correction below its last place.
Operand normal_log(const Operand& x, const Operand& k, const Operand& correction) {
  const Format& format = format_of(x);
  const DType element = x.type.element;
  // x = 2^n (1 + f), with 1 + f from sqrt(1/2) to sqrt(2): the offset carries into the exponent just at that edge.
  const double unit = std::ldexp(1, format.fraction_bits);
  const auto offset = static_cast<std::int64_t>((2 - std::numbers::sqrt2) * unit);
  const std::int64_t one = std::int64_t{format.bias} << format.fraction_bits;
  const Operand bits = bitcast(x, format.bits);
  const Operand moved = bits + bits.like(offset);
  const Operand f = bitcast((moved & bits.like(unit - 1)) + bits.like(one - offset), element) - x.like(1);
  const Operand biased = moved >> bits.like(format.fraction_bits);
  const Operand n = bitcast(biased | bitcast(x.like(unit), format.bits), element) - x.like(unit + format.bias) + k;

  // log(1 + f) = 2 atanh(s) = f + s (s^2 series - f), where the large term is exact.
  const Operand s = f / (f + x.like(2));
  const Operand square = s * s;
  const Operand series = polynomial(square, format.log);
  const Operand rest = mul_add(square, series, negate(f));
  const Operand low = mul_add(s, rest, mul_add(n, x.like(format.ln2_low), correction));
  return mul_add(n, x.like(format.ln2_high), f + low);
}

/// `result`, except where the argument `x` of a logarithm is not finite and positive.
Operand with_log_limits(const Operand& x, Operand result) {
  result = select(x < x.like(infinity), result, x);
  result = select(equal(x, x.like(0)), x.like(-infinity), result);
  return select(x < x.like(0), x.like(std::numeric_limits<double>::quiet_NaN()), result);
}

/// sin(angle + quarter_turns * pi / 2), for an angle from 0 to `largest_angle`.
Operand bounded_sin(const Operand& angle, int quarter_turns) {
  const Format& format = format_of(angle);
  Operand rest = cast(angle, DType::f64);
  const Operand rounder = rest.like(format_of(rest).rounder());
  const Operand shifted = mul_add(rest, rest.like(2 / std::numbers::pi), rounder);
  const Operand turns = shifted - rounder;
  for (const double term : format.half_pi) rest = mul_add(turns, rest.like(-term), rest);
  // The turns are added last, so that the sine and the cosine of one angle share all else.
  const Operand own_quadrant = cast(bitcast(shifted, DType::u64), format.bits);
  const Operand quadrant = own_quadrant + own_quadrant.like(quarter_turns);

  const Operand r = cast(rest, angle.type.element);
  const Operand square = r * r;
  const Operand cube = square * r;
  const Operand sine = mul_add(cube, polynomial(square, format.sin), r);
  const Operand cosine = mul_add(square, mul_add(square, polynomial(square, format.cos), r.like(-0.5)), r.like(1));
  const Operand unsigned_result = select(equal(quadrant & quadrant.like(1), quadrant.like(0)), sine, cosine);
  const Operand sign = (quadrant & quadrant.like(2)) << quadrant.like(8 * size_of(format.bits) - 2);
  return bitcast(bitcast(unsigned_result, format.bits) ^ sign, angle.type.element);
}

/// `result`, except where the angle is so large that reducing it takes the C library's many digits of pi.
Operand with_huge_angles(std::string_view function, const Operand& x, const Operand& result) {
  const Operand is_huge = x.like(largest_angle) < magnitude(x);
  return x.writer->guarded(any(is_huge), [&] { return select(is_huge, call_libm(function, {x}), result); }, result);
}

/// sqrt(a^2 + b^2) for sides that are not negative, scaled so that the greater square is normal.
Operand scaled_length(const Operand& a, const Operand& b) {
  const Operand longer = select(a < b, b, a);
  const Operand is_large = a.like(0x1p500) < longer;
  const Operand is_small = longer < a.like(0x1p-500);
  const Operand scale = select(is_large, a.like(0x1p-600), select(is_small, a.like(0x1p600), a.like(1)));
  const Operand inverse = select(is_large, a.like(0x1p600), select(is_small, a.like(0x1p-600), a.like(1)));
  const Operand x = longer * scale;
  const Operand y = select(a < b, a, b) * scale;
  return intrinsic("sqrt", {mul_add(x, x, y * y)}) * inverse;
}

}  // namespace

Operand exp(const Operand& x) {
  const Format& format = format_of(x);
  const double limit = 1.25 * format.bias;  // Far into overflow and underflow.
  const auto [exponent, r, k] = reduce_for_exp(at_least(at_most(x, limit), -limit), 2 * format.bias);
  const Operand fraction = mul_add(mul_add(polynomial(r, format.exp), r, x.like(1)), r, x.like(1));
  if (can_scale(x)) return call_avx512("scalef", fraction, k);
  // 2^k in two factors, each of them normal, so that the last product overflows or underflows as the result should.
  const Operand half = exponent >> exponent.like(1);
  const Operand partial = fraction * power_of_two(half, x);
  return partial * power_of_two(exponent - half, x);
}

Operand exp2_approximate(const Operand& x) {
  // 2^(r + 1) for |r| <= 1 / 2, fitted for the least error in ulps, with one term fewer than interpolation would need.
  static const Coefficients doubled{2, 1.3862935, 0.48044395, 0.11101863, 0.019347232, 0.0026443542};
  const Format& format = format_of(x);
  if (can_scale(x)) {
    Coefficients plain = doubled;
    for (double& coefficient : plain) coefficient /= 2;
    const Operand r = call_avx512("reduce", x, x.writer->constant({DType::i32}, 0));  // x less the nearest integer.
    const Operand fraction = polynomial(r, plain);
    const Operand power = call_avx512("scalef", fraction, x - r);
    return select(x < x.like(2 - format.bias), x.like(0), power);
  }
  // At these bounds the factor 2^(k - 1) is zero and infinity.
  const Operand bounded = at_least(at_most(x, format.bias + 2), 1 - format.bias);
  const Operand rounder = x.like(format.rounder() + format.bias - 1);
  const Operand shifted = bounded + rounder;
  const Operand fraction = polynomial(bounded - (shifted - rounder), doubled);
  return fraction * power_of_two(bitcast(shifted, format.bits), x);
}

Operand expm1(const Operand& x) {
  const Format& format = format_of(x);
  const Operand bounded = at_least(at_most(x, (format.bias + 1.25) * std::numbers::ln2), -format.fraction_bits);
  const Operand result = bounded_expm1(bounded);
  return select(is_negligible(x), x, result);
}

Operand log(const Operand& x) {
  const Format& format = format_of(x);
  const Operand is_subnormal = x < x.like(std::ldexp(1, 1 - format.bias));
  const Operand normal = select(is_subnormal, x * x.like(std::ldexp(1, format.fraction_bits)), x);
  const Operand shift = select(is_subnormal, x.like(-format.fraction_bits), x.like(0));
  return with_log_limits(x, normal_log(normal, shift, x.like(-0.0)));
}

Operand log1p(const Operand& x) {
  const Operand sum = x + x.like(1);
  const Operand rounding_error = x - (sum - x.like(1));
  const Operand result = with_log_limits(sum, normal_log(sum, x.like(-0.0), rounding_error / sum));
  return select(is_negligible(x), x, result);
}

Operand sin(const Operand& x) {
  const Operand sign = intrinsic("copysign", {x.like(1), x});
  return with_huge_angles("sin", x, bounded_sin(magnitude(x), 0) * sign);
}

Operand cos(const Operand& x) { return with_huge_angles("cos", x, bounded_sin(magnitude(x), 1)); }

Operand tanh(const Operand& x) {
  const Operand bounded = at_most(magnitude(x), format_of(x).fraction_bits);
  const Operand grown = bounded_expm1(bounded + bounded);
  return intrinsic("copysign", {grown / (grown + x.like(2)), x});
}

Operand erf(const Operand& x) {
  const Format& format = format_of(x);
  const Operand bounded = at_most(magnitude(x), format.erf_is_one);
  const Operand square = bounded * bounded;
  const Operand near = mul_add(bounded, polynomial(square, format.erf), bounded);
  const Operand above = bounded + x.like(2);
  const Operand factor = polynomial((bounded - x.like(2)) / above, format.erfc);
  const Operand far = x.like(1) - factor * exp(negate(square));
  return intrinsic("copysign", {select(bounded < x.like(1), near, far), x});
}

Operand pow(const Operand& x, const Operand& y) {
  if (x.type.element != DType::f32) return call_libm("pow", {x, y});
  const Operand size = magnitude(x);
  const Operand logarithm = log(cast(size, DType::f64));
  const Operand power = cast(exp(logarithm * cast(y, DType::f64)), DType::f32);
  // 1 to any power and anything to the power 0 are 1, even where the other is inf or NaN.
  const Operand is_unit = equal(size, x.like(1));
  const Operand unsigned_result = select(is_unit | equal(y, y.like(0)), x.like(1), power);

  const Operand is_whole = equal(intrinsic("floor", {y}), y);
  const Operand half = y * y.like(0.5);
  const Operand is_odd = is_whole & not_equal(intrinsic("floor", {half}), half);
  const Operand result = intrinsic("copysign", {unsigned_result, select(is_odd, x, x.like(1))});
  const Operand is_negative = x < x.like(0);
  const Operand has_no_root = is_negative & (size < x.like(infinity));
  return select(is_whole, result, select(has_no_root, x.like(std::numeric_limits<double>::quiet_NaN()), result));
}

Operand hypot(const Operand& x, const Operand& y) {
  const Operand a = cast(magnitude(x), DType::f64);
  const Operand b = cast(magnitude(y), DType::f64);
  const Operand length = x.type.element == DType::f32 ? intrinsic("sqrt", {mul_add(b, b, a * a)}) : scaled_length(a, b);
  // An infinite side wins over NaN.
  const Operand is_infinite = equal(a, a.like(infinity));
  return cast(select(is_infinite | equal(b, b.like(infinity)), a.like(infinity), length), x.type.element);
}

Operand atan2(const Operand& y, const Operand& x) {
  const Format& format = format_of(x);
  const Operand across = magnitude(x);
  const Operand up = magnitude(y);
  const Operand is_steep = across < up;
  const Operand shorter = select(is_steep, across, up);
  const Operand longer = select(is_steep, up, across);
  // Near the diagonal, the angle is measured from there. Halving keeps the sum finite.
  const Operand has_height = x.like(0) < shorter;
  const Operand is_diagonal = has_height & (longer * x.like(0.5) <= shorter);
  const Operand scale = select(x.like(1) < longer, x.like(0.5), x.like(1));
  const Operand rise = select(is_diagonal, (shorter - longer) * scale, shorter);
  const Operand run = select(is_diagonal, mul_add(shorter, scale, longer * scale), longer);
  const Operand quotient = rise / run;
  const Operand t = select(equal(shorter, longer), x.like(0), quotient);
  const Operand square = t * t;
  const Operand cube = square * t;

  // The angle is eighths * pi / 4 + rest. Each of two mirrors takes it to the next octants.
  Operand rest = mul_add(cube, polynomial(square, format.atan), t);
  Operand eighths = select(is_diagonal, x.like(1), x.like(0));
  const auto mirror = [&](const Operand& where, double twice_the_axis) {
    rest = select(where, negate(rest), rest);
    eighths = select(where, x.like(twice_the_axis) - eighths, eighths);
  };
  mirror(is_steep, 2);
  mirror(intrinsic("copysign", {x.like(1), x}) < x.like(0), 4);
  const Operand low = mul_add(eighths, x.like(format.quarter_pi_low), rest);
  return intrinsic("copysign", {mul_add(eighths, x.like(format.quarter_pi_high), low), y});
}

Operand call_libm(std::string_view name, const std::vector<Operand>& arguments) {
  return map_lanes(arguments, [&](const std::vector<Operand>& scalars) {
    const Operand& first = scalars.front();
    return first.writer->call(first.type, fmt::format("{}{}", name, first.type.element == DType::f32 ? "f" : ""),
                              scalars);
  });
}

}  // namespace tensorc::compiler::llvm_text
