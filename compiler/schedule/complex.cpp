// Complex arithmetic, written out in real parts so that no emitter needs to know of it.

#include <limits>

#include "compiler/schedule/element.hpp"
#include "ir/fail.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::loop::Opcode;

Ref abs(Ref x) { return apply(Opcode::abs, x); }
Ref sin(Ref x) { return apply(Opcode::sin, x); }
Ref cos(Ref x) { return apply(Opcode::cos, x); }
Ref exp(Ref x) { return apply(Opcode::exp, x); }
Ref is_zero(Ref x) { return equal(x, x.like(0.0)); }
Ref half(Ref x) { return x * x.like(0.5); }
Ref cosh(Ref x) { return half(exp(x) + exp(-x)); }
Ref sinh(Ref x) { return half(apply(Opcode::expm1, x) - apply(Opcode::expm1, -x)); }

Ref modulus(const Element& z) { return apply(Opcode::hypot, z.real, z.imag); }
Ref is_zero(const Element& z) { return is_zero(z.real) & is_zero(z.imag); }
Ref has_nan(const Element& z) { return not_equal(z.real, z.real) | not_equal(z.imag, z.imag); }
Element real_constant(const Element& like, double value) { return {like.real.like(value), like.real.like(0.0)}; }

/// `scale * x`, where an `x` of zero stays zero even if `scale` has overflowed.
Ref scaled(Ref scale, Ref x) { return select(is_zero(x), x, scale * x); }

Element multiply(const Element& a, const Element& b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

/// Smith's method: dividing through by the divisor's larger part keeps the steps from overflowing.
Element divide(const Element& a, const Element& b) {
  const Ref mostly_real = abs(b.imag) <= abs(b.real);
  const Element top = select(mostly_real, a, {a.imag, -a.real});
  const Element bottom = select(mostly_real, b, {b.imag, -b.real});
  const Ref ratio = bottom.imag / bottom.real;
  const Ref size = bottom.real + bottom.imag * ratio;
  const Element quotient{(top.real + top.imag * ratio) / size, (top.imag - top.real * ratio) / size};
  return select(is_zero(b), a.map([&](Ref part) { return part / abs(b.real); }), quotient);
}

Element square_root(const Element& z) {
  const Ref infinity = z.real.like(std::numeric_limits<double>::infinity());
  const Ref larger = apply(Opcode::sqrt, half(modulus(z)) + half(abs(z.real)));
  const Ref smaller = select(equal(abs(z.imag), infinity), infinity, scaled(z.real.like(0.5) / larger, abs(z.imag)));
  const Ref is_left = z.real < z.real.like(0.0);
  return {select(is_left, smaller, larger), apply(Opcode::copysign, select(is_left, larger, smaller), z.imag)};
}

Element exponential(const Element& z) { return {exp(z.real) * cos(z.imag), scaled(exp(z.real), sin(z.imag))}; }
Element logarithm(const Element& z) { return {apply(Opcode::log, modulus(z)), apply(Opcode::atan2, z.imag, z.real)}; }

/// Near 0 it takes |1 + z|^2 - 1 from the parts of z, whose digits 1 + z would lose.
Element logarithm_of_one_plus(const Element& z) {
  const Element far = logarithm({z.real + z.real.like(1.0), z.imag});
  const Ref near = half(apply(Opcode::log1p, z.real * (z.real + z.real.like(2.0)) + z.imag * z.imag));
  return {select(abs(z.real) + abs(z.imag) < z.real.like(0.5), near, far.real), far.imag};
}

/// From t = tanh(x) and u = tan(y), which stay finite where sinh and cosh do not.
Element hyperbolic_tangent(const Element& z) {
  const Ref t = apply(Opcode::tanh, z.real);
  const Ref u = sin(z.imag) / cos(z.imag);
  const Ref one = t.like(1.0);
  const Ref size = one + t * t * u * u;
  return {t * (one + u * u) / size, u / (cosh(z.real) * cosh(z.real)) / size};
}

Element power(const Element& base, const Element& exponent) {
  const Element general = exponential(multiply(exponent, logarithm(base)));
  const Ref vanishes = is_zero(base) & (base.real.like(0.0) < exponent.real);
  return select(is_zero(exponent), real_constant(base, 1), select(vanishes, real_constant(base, 0), general));
}

Ref precedes(Opcode order, const Element& a, const Element& b) {
  return ~(has_nan(a) | has_nan(b)) & ((a.real < b.real) | (equal(a.real, b.real) & apply(order, a.imag, b.imag)));
}

}  // namespace

Element apply_complex(Op op, const Element& a, const Element& b) {
  switch (op) {
    case Op::neg: return {-a.real, -a.imag};
    case Op::abs: return {modulus(a)};
    case Op::sign: return select(is_zero(a), real_constant(a, 0), a.map([&](Ref part) { return part / modulus(a); }));
    case Op::isnan: return {has_nan(a)};
    case Op::sqrt: return square_root(a);
    case Op::rsqrt: return divide(real_constant(a, 1), square_root(a));
    case Op::exp: return exponential(a);
    case Op::expm1: {
      const Ref half_sine = sin(half(a.imag));
      return {apply(Opcode::expm1, a.real) * cos(a.imag) - half_sine * (half_sine + half_sine), exponential(a).imag};
    }
    case Op::log: return logarithm(a);
    case Op::log1p: return logarithm_of_one_plus(a);
    case Op::sin: return {scaled(cosh(a.imag), sin(a.real)), cos(a.real) * sinh(a.imag)};
    case Op::cos: {
      const Ref side = apply(Opcode::copysign, a.imag.like(1.0), -a.imag);
      return {cos(a.real) * cosh(a.imag), scaled(abs(sinh(a.imag)), sin(a.real)) * side};
    }
    case Op::tanh: return hyperbolic_tangent(a);
    case Op::conj: return {a.real, -a.imag};
    case Op::real: return {a.real};
    case Op::imag: return {a.imag};
    case Op::add: return {a.real + b.real, a.imag + b.imag};
    case Op::sub: return {a.real - b.real, a.imag - b.imag};
    case Op::mul: return multiply(a, b);
    case Op::div: return divide(a, b);
    case Op::pow: return power(a, b);
    case Op::minimum: return select(has_nan(a) | precedes(Opcode::less, a, b), a, b);
    case Op::maximum: return select(has_nan(a) | precedes(Opcode::less, b, a), a, b);
    case Op::equal: return {equal(a.real, b.real) & equal(a.imag, b.imag)};
    case Op::not_equal: return {not_equal(a.real, b.real) | not_equal(a.imag, b.imag)};
    case Op::less: return {precedes(Opcode::less, a, b)};
    case Op::less_equal: return {precedes(Opcode::less_equal, a, b)};
    default: bug("'{}' takes no complex operand", ir::name_of(op));
  }
}

}  // namespace tensorc::compiler
