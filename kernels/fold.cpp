#include "kernels/fold.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/fail.hpp"
#include "ir/types.hpp"

namespace tensorc::kernels {
namespace {

using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::Wide;

/// Indices stay within this, so that comparing two cannot overflow. Arithmetic that might pass it is left to wrap as
/// any other i64's.
constexpr Wide max_index = Wide{1} << 60;

/// Beyond all literals, yet safe to add to.
constexpr Wide too_large = Wide{1} << 65;

bool is_constant(const Scalar& scalar) { return scalar.op() == Op::constant; }

Wide magnitude(const Index& index) {
  const ir::Interval bounds = index.bounds();
  return std::max(upper_bound(-bounds.lo), upper_bound(bounds.hi));
}

std::optional<Index> index_arithmetic(Op op, const Index& a, const Index& b) {
  if (op == Op::shift_left || op == Op::shift_right) {
    if (!b.is_constant() || b.constant().is_symbolic() || b.constant() < 0 || b.constant() > 60) return std::nullopt;
    const Index factor = std::int64_t{1} << static_cast<std::int64_t>(b.constant());
    return index_arithmetic(op == Op::shift_left ? Op::mul : Op::floor_div, a, factor);
  }
  const Wide reach = op == Op::mul ? magnitude(a) * magnitude(b) : magnitude(a) + magnitude(b);
  if (reach > max_index) return std::nullopt;
  if (op == Op::add) return a + b;
  if (op == Op::sub) return a - b;
  if (op == Op::mul && a.is_constant()) return b * a.constant();
  if (!b.is_constant()) return std::nullopt;
  const Size c = b.constant();
  if (op == Op::mul) return a * c;
  if (op == Op::floor_div && c != 0) return c > 0 ? floor_div(a, c) : floor_div(-a, -c);
  if (op == Op::mod && c != 0) return c > 0 ? floor_mod(a, c) : -floor_mod(-a, -c);
  return std::nullopt;
}

/// A constant moved no further than just outside the values of `other`, with which it then compares as before.
Index clamped_near(const Index& index, const Index& other) {
  if (!index.is_constant() || magnitude(index) <= max_index) return index;
  return index.constant() < 0 ? other.bounds().lo - 1 : other.bounds().hi + 1;
}

Scalar index_comparison(Op op, const Index& a, const Index& b) {
  if (op == Op::less) return ir::at_most(a + 1, b);
  if (op == Op::less_equal) return ir::at_most(a, b);
  return op == Op::equal ? ir::same(a, b) : ir::unary(Op::bit_not, ir::same(a, b));
}

Wide capped_product(Wide a, Wide b) {
  Wide product = 0;
  return __builtin_mul_overflow(a, b, &product) ? too_large : std::clamp(product, -too_large, too_large);
}

Wide capped_power(Wide base, Wide exponent) {
  Wide result = 1;
  for (; exponent > 0; exponent /= 2, base = capped_product(base, base)) {
    if (exponent % 2 != 0) result = capped_product(result, base);
  }
  return result;
}

std::optional<Wide> exact_result(Op op, Wide a, Wide b) {
  const auto remainder = [&] { return (a % b + b) % b; };
  switch (op) {
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return capped_product(a, b);
    case Op::floor_div: return b == 0 ? 0 : (a - remainder()) / b;
    case Op::mod: return b == 0 ? 0 : remainder();
    case Op::pow: return capped_power(a, b);
    default: return std::nullopt;
  }
}

}  // namespace

WideRange range_of(DType dtype) {
  const Wide count = Wide{1} << (dtype == DType::boolean ? 1 : 8 * size_of(dtype));
  return ir::is_signed(dtype) ? WideRange{-count / 2, count / 2 - 1} : WideRange{0, count - 1};
}

std::optional<Wide> integer_constant(const Scalar& scalar) {
  if (!is_constant(scalar) || !ir::is_integer(scalar.dtype())) return std::nullopt;
  if (ir::is_signed(scalar.dtype())) return std::get<std::int64_t>(scalar.value());
  return std::get<std::uint64_t>(scalar.value());
}

std::optional<Index> as_index(const Scalar& scalar) {
  if (scalar.op() == Op::index) return scalar.index();
  if (is_constant(scalar) && scalar.dtype() == DType::i64) return std::get<std::int64_t>(scalar.value());
  return std::nullopt;
}

Scalar folded_cast(const Scalar& operand, DType dtype) {
  return is_constant(operand) ? ir::constant(operand.value(), dtype) : ir::cast(operand, dtype);
}

Scalar folded_select(const Scalar& condition, const Scalar& chosen, const Scalar& otherwise) {
  if (is_constant(condition)) return std::get<bool>(condition.value()) ? chosen : otherwise;
  return ir::select(condition, chosen, otherwise);
}

Scalar folded_unary(Op op, const Scalar& operand) {
  if (op == Op::neg && operand.op() == Op::index) return ir::index_value(-operand.index());
  if (!is_constant(operand)) return ir::unary(op, operand);
  return ir::constant(ir::evaluate(op, operand.dtype(), std::array{operand.value()}), result_type(op, operand.dtype()));
}

Scalar folded_binary(Op op, const Scalar& a, const Scalar& b) {
  if (is_constant(a) && is_constant(b)) {
    return ir::constant(ir::evaluate(op, a.dtype(), std::array{a.value(), b.value()}), result_type(op, a.dtype()));
  }
  const std::optional<Index> x = as_index(a);
  const std::optional<Index> y = as_index(b);
  if (!x || !y) return ir::binary(op, a, b);
  if (is_comparison(op)) return index_comparison(op, clamped_near(*x, *y), clamped_near(*y, *x));
  const std::optional<Index> result = index_arithmetic(op, *x, *y);
  return result ? ir::index_value(*result) : ir::binary(op, a, b);
}

std::optional<Scalar> literal_arithmetic(Op op, Wide a, Wide b) {
  if (op == Op::pow && b < 0) return ir::constant(std::pow(static_cast<double>(a), static_cast<double>(b)), DType::f64);
  const std::optional<Wide> result = exact_result(op, a, b);
  if (!result) return std::nullopt;
  if (range_of(DType::i64).contains(*result)) return ir::constant(static_cast<std::int64_t>(*result), DType::i64);
  if (range_of(DType::u64).contains(*result)) return ir::constant(static_cast<std::uint64_t>(*result), DType::u64);
  fail("{}: the result does not fit in 64 bits; write a literal as a float if it may round", name_of(op));
}

}  // namespace tensorc::kernels
