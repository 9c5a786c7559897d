#include "compiler/schedule/element.hpp"

#include <vector>

#include "ir/fail.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::loop::Builder;
using ir::loop::Opcode;

/// The opcode that does just what `op` does, for real numbers.
Opcode opcode_of(Op op) {
  switch (op) {
    case Op::neg: return Opcode::neg;
    case Op::abs: return Opcode::abs;
    case Op::bit_not: return Opcode::bit_not;
    case Op::floor: return Opcode::floor;
    case Op::ceil: return Opcode::ceil;
    case Op::erf: return Opcode::erf;
    case Op::sqrt: return Opcode::sqrt;
    case Op::exp: return Opcode::exp;
    case Op::expm1: return Opcode::expm1;
    case Op::log: return Opcode::log;
    case Op::log1p: return Opcode::log1p;
    case Op::sin: return Opcode::sin;
    case Op::cos: return Opcode::cos;
    case Op::tanh: return Opcode::tanh;
    case Op::add: return Opcode::add;
    case Op::sub: return Opcode::sub;
    case Op::mul: return Opcode::mul;
    case Op::div: return Opcode::div;
    case Op::pow: return Opcode::pow;
    case Op::atan2: return Opcode::atan2;
    case Op::hypot: return Opcode::hypot;
    case Op::copysign: return Opcode::copysign;
    case Op::minimum: return Opcode::min;
    case Op::maximum: return Opcode::max;
    case Op::bit_and: return Opcode::bit_and;
    case Op::bit_or: return Opcode::bit_or;
    case Op::bit_xor: return Opcode::bit_xor;
    case Op::equal: return Opcode::equal;
    case Op::not_equal: return Opcode::not_equal;
    case Op::less: return Opcode::less;
    case Op::less_equal: return Opcode::less_equal;
    default: bug("'{}' has no opcode", ir::name_of(op));
  }
}

Ref apply_opcode(Op op, Ref a, Ref b) {
  return ir::is_unary(op) ? apply(opcode_of(op), a) : apply(opcode_of(op), a, b);
}

Ref apply_bool(Op op, Ref a, Ref b) {
  switch (op) {
    case Op::minimum: return a & b;
    case Op::maximum: return a | b;
    case Op::equal: return ~(a ^ b);
    case Op::not_equal: return a ^ b;
    case Op::less: return ~a & b;
    case Op::less_equal: return ~a | b;
    default: return apply_opcode(op, a, b);
  }
}

/// Dividing by one of these takes no division, as long as the emitter can see it.
bool is_positive_constant(Ref a) {
  const ir::loop::Value& value = a.builder->value(a);
  return value.opcode == Opcode::constant && ir::as_complex(value.constant).real() > 0;
}

Ref integer_division(Op op, Ref a, Ref b) {
  const Ref zero = a.like(0.0);
  const Ref one = a.like(1.0);
  const bool is_signed = ir::is_signed(a.element());
  // The machine must not divide by 0 or -1. For both, the quotient is a * b and the remainder 0.
  const Ref special = is_signed ? equal(b, zero) | equal(b, a.like(-1.0)) : equal(b, zero);
  const Ref divisor = is_positive_constant(b) ? b : select(special, one, b);
  Ref quotient = a / divisor;
  Ref remainder = a - quotient * divisor;
  if (is_signed) {
    const Ref rounded_up = not_equal(remainder, zero) & ((remainder ^ divisor) < zero);
    quotient = select(rounded_up, quotient - one, quotient);
    remainder = select(rounded_up, remainder + divisor, remainder);
  }
  return op == Op::mod ? remainder : select(special, a * b, quotient);
}

Ref integer_power(Ref base, Ref exponent) {
  Builder& builder = *base.builder;
  const int lanes = std::max(base.lanes(), exponent.lanes());
  const Ref zero = base.like(0.0);
  const Ref one = base.like(1.0);
  const auto power = builder.declare(broadcast(one, lanes));
  const auto square = builder.declare(broadcast(base, lanes));
  builder.loop(builder.constant(0.0, DType::i32), builder.constant(8.0 * size_of(base.element()), DType::i32),
               [&](Ref bit) {
                 const Ref is_set = not_equal((exponent >> cast(bit, base.element())) & one, zero);
                 const Ref so_far = builder.read(power);
                 const Ref factor = builder.read(square);
                 builder.assign(power, select(is_set, so_far * factor, so_far));
                 builder.assign(square, factor * factor);
                 return bit + 1;
               });
  if (!ir::is_signed(base.element())) return builder.read(power);
  const Ref vanishes = (exponent < zero) & not_equal(base, one) & not_equal(base, -one);
  return select(vanishes, zero, builder.read(power));
}

/// The machine shifts only by less than the width.
Ref shifted(Op op, Ref a, Ref count) {
  const Ref zero = a.like(0.0);
  const Ref most = a.like(8.0 * size_of(a.element()) - 1);
  const Ref is_within = equal(count & ~most, zero);
  if (op == Op::shift_left) return select(is_within, apply(Opcode::shift_left, a, count & most), zero);
  return ir::is_signed(a.element()) ? a >> select(is_within, count, most)
                                    : select(is_within, a >> (count & most), zero);
}

Ref apply_integer(Op op, Ref a, Ref b) {
  const bool is_signed = ir::is_signed(a.element());
  switch (op) {
    case Op::abs: return is_signed ? apply(Opcode::max, a, -a) : a;
    case Op::sign: return apply(Opcode::min, is_signed ? apply(Opcode::max, a, a.like(-1.0)) : a, a.like(1.0));
    case Op::floor_div:
    case Op::mod: return integer_division(op, a, b);
    case Op::pow: return integer_power(a, b);
    case Op::shift_left:
    case Op::shift_right: return shifted(op, a, b);
    default: return apply_opcode(op, a, b);
  }
}

Ref float_division(Op op, Ref a, Ref b) {
  const Ref zero = a.like(0.0);
  const Ref rest = a % b;
  const Ref wrong_sign = not_equal(rest, zero) & ((rest < zero) ^ (b < zero));
  if (op == Op::mod)
    return select(equal(rest, zero), apply(Opcode::copysign, zero, b), select(wrong_sign, rest + b, rest));

  const Ref truncated = (a - rest) / b;
  const Ref nearly_whole = select(wrong_sign, truncated - a.like(1.0), truncated);
  const Ref below = apply(Opcode::floor, nearly_whole);
  const Ref whole = select(a.like(0.5) < nearly_whole - below, below + a.like(1.0), below);
  return select(equal(b, zero), a / b, select(equal(nearly_whole, zero), apply(Opcode::copysign, zero, a / b), whole));
}

Ref ordinal_of(Ref a) {
  const Ref bits = bitcast(a, ir::result_type(Op::ordinal, a.element()));
  const Ref last = ~bits.like(0.0);
  const Ref unsigned_part = last >> bits.like(1.0);
  const Ref magnitude = bits & unsigned_part;
  const Ref ordinal = select(equal(bits, magnitude), ~unsigned_part + magnitude, ~unsigned_part - magnitude);
  return select(not_equal(a, a), last, ordinal);
}

Ref apply_float(Op op, Ref a, Ref b) {
  const Ref zero = a.like(0.0);
  switch (op) {
    case Op::sign: return select(zero < a, a.like(1.0), select(a < zero, a.like(-1.0), a + zero));
    case Op::isnan: return not_equal(a, a);
    case Op::ordinal: return ordinal_of(a);
    case Op::rsqrt: return a.like(1.0) / apply(Opcode::sqrt, a);
    case Op::floor_div:
    case Op::mod: return float_division(op, a, b);
    default: return apply_opcode(op, a, b);
  }
}

/// A wider number as an f32 whose last bit is set if it is inexact, so that rounding it again is as good as rounding
/// once.
Ref round_to_odd(Ref wide) {
  const Ref narrow = cast(wide, DType::f32);
  const Ref back = cast(narrow, wide.element());
  const Ref bits = bitcast(narrow, DType::u32);
  const Ref one = bits.like(1.0);
  const Ref zero = wide.like(0.0);
  const Ref overshoots = ((zero < wide) & (wide < back)) | ((wide < zero) & (back < wide));
  const Ref toward_zero = select(overshoots, bits - one, bits);
  return bitcast(select(equal(back, wide), bits, toward_zero | one), DType::f32);
}

Ref convert_real(Ref a, DType to) {
  if (a.element() == to) return a;
  a = cast(a, ir::compute_type(a.element()));
  if (!ir::is_half(to)) return cast(a, to);
  const bool fits_f32 = a.element() == DType::f32 || size_of(a.element()) <= 2;
  return cast(fits_f32 ? cast(a, DType::f32) : round_to_odd(a), to);
}

}  // namespace

Element join_parts(std::span<const Element> elements, const std::function<Ref(std::span<const Ref>)>& join) {
  const auto joined = [&](std::size_t part) {
    std::vector<Ref> parts;
    for (const Element& element : elements) parts.push_back(element.part(part));
    return join(parts);
  };
  return {joined(0), elements.front().imag ? joined(1) : Ref{}};
}

Element constant_element(Builder& builder, const ir::Number& value, DType dtype) {
  const DType part = ir::real_type(dtype);
  return {builder.constant(value, part),
          ir::is_complex(dtype) ? builder.constant(ir::as_complex(value).imag(), part) : Ref{}};
}

Element widened(const Element& element) {
  return element.real ? Element{cast(element.real, ir::compute_type(element.real.element())), element.imag} : element;
}

Element apply(Op op, const Element& a, const Element& b) {
  if (a.imag) return apply_complex(op, a, b);
  const Ref x = widened(a).real;
  const Ref y = widened(b).real;
  if (x.element() == DType::boolean) return {apply_bool(op, x, y)};
  return {ir::is_integer(x.element()) ? apply_integer(op, x, y) : apply_float(op, x, y)};
}

Element apply(const ir::Scalar& node, const std::function<Element(const ir::Scalar&)>& operand) {
  const Element first = operand(node.operand(0));
  if (node.op() == Op::cast) return convert(first, node.dtype());
  if (node.op() == Op::select) return select(first.real, operand(node.operand(1)), operand(node.operand(2)));
  return apply(node.op(), first, ir::is_binary(node.op()) ? operand(node.operand(1)) : Element{});
}

Element convert(const Element& element, DType to) {
  const Ref real = convert_real(element.real, ir::real_type(to));
  if (to == DType::boolean && element.imag) return {real | cast(element.imag, to)};
  if (!ir::is_complex(to)) return {real};
  return {real, element.imag ? cast(element.imag, real.element()) : real.like(0.0)};
}

Element select(Ref condition, const Element& chosen, const Element& otherwise) {
  if (chosen.real.element() != otherwise.real.element()) return select(condition, widened(chosen), widened(otherwise));
  return {select(condition, chosen.real, otherwise.real),
          chosen.imag ? select(condition, chosen.imag, otherwise.imag) : Ref{}};
}

}  // namespace tensorc::compiler
