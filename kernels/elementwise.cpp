#include "kernels/elementwise.hpp"

#include <algorithm>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/fold.hpp"
#include "kernels/promote.hpp"
#include "kernels/trace.hpp"

namespace tensorc {

Expr kernels::map_elements(std::string_view op, const std::vector<Expr>& operands,
                           const std::function<ir::Scalar(const Elements&)>& rule) {
  const auto body = [&](const Indices& i) {
    Elements elements;
    for (const Expr& x : operands) elements.push_back(element_at(x, broadcast_subscripts(x.extents(), i)));
    return rule(elements);
  };
  if (std::ranges::all_of(operands, as_element)) {
    return to_expr({.scalar = body({}), .weak = std::ranges::all_of(operands, is_weak)});
  }
  Sizes shape;
  for (const Expr& x : operands) {
    const std::optional<Sizes> both = broadcast(shape, x.extents());
    if (!both) fail("{}: shapes {} and {} do not broadcast", op, ir::to_string(shape), ir::to_string(x.extents()));
    shape = *both;
  }
  const Expr result = define(op, shape, body);
  return std::ranges::all_of(operands, is_weak) ? weakened(result) : result;
}

namespace {

using namespace kernels;
using ir::Op;
using ir::Scalar;

Expr unary(Op op, const Expr& x, DType dtype) {
  if (!accepts(op, dtype)) fail("{}: does not take {}", name_of(op), describe(x));
  return map_elements(name_of(op), {x},
                      [&](const Elements& e) { return folded_unary(op, folded_cast(e[0].scalar, dtype)); });
}

Expr inexact_unary(Op op, const Expr& x) { return unary(op, x, inexact_type(x.dtype())); }

std::optional<ir::Wide> integer_literal(const Expr& x) {
  return as_literal(x) ? integer_constant(as_element(x)->scalar) : std::nullopt;
}

bool is_integer_argument(const Expr& x) {
  return as_element(x) != nullptr && kernels::is_integer_argument(*as_element(x));
}

/// Arithmetic on integer literals is exact. That on arguments is too, as long as it stays well within i64.
void assume_exact(Op op, const Expr& a, const Expr& b, DType dtype) {
  if (op == Op::pow && is_integer_argument(b)) assume_within(*as_element(b), {0, range_of(DType::u64).hi});
  const bool can_wrap = op == Op::add || op == Op::sub || op == Op::mul || op == Op::floor_div || op == Op::pow;
  const auto is_number = [](const Expr& x) { return is_weak(x) && as_element(x) != nullptr; };
  if (!can_wrap || !is_number(a) || !is_number(b)) return;
  const auto real = [](const Expr& x) { return folded_cast(as_element(x)->scalar, DType::f64); };
  const Scalar size = ir::unary(Op::abs, ir::binary(op, real(a), real(b)));
  if (size.variables() == 0)
    assume(ir::binary(Op::less, size, ir::constant(dtype == DType::i64 ? 0x1p62 : 0, DType::f64)));
}

Expr binary(Op op, const Expr& a, const Expr& b, DType dtype) {
  const std::optional<ir::Wide> x = integer_literal(a);
  const std::optional<ir::Wide> y = integer_literal(b);
  if (const auto exact = x && y ? literal_arithmetic(op, *x, *y) : std::nullopt) {
    return to_expr({.scalar = *exact, .weak = true});
  }
  const std::string_view name = name_of(op);
  const Op typed_op = binary_op_for(op, dtype);
  if (!accepts(typed_op, dtype)) fail("{}: does not take {} and {}", name, describe(a), describe(b));
  if (ir::is_integer(dtype) && (is_integer_argument(a) || is_integer_argument(b))) assume_exact(op, a, b, dtype);
  return map_elements(name, {a, b}, [&](const Elements& e) {
    return folded_binary(typed_op, promoted(name, e[0], dtype), promoted(name, e[1], dtype));
  });
}

Expr binary(Op op, const Expr& a, const Expr& b) { return binary(op, a, b, common_type({a, b})); }

/// For ops that have no form for bool.
DType numeric_type(const Expr& a, const Expr& b) {
  const DType dtype = common_type({a, b});
  return dtype == DType::boolean ? DType::i8 : dtype;
}

/// Compares integers of any two types by their true values.
Scalar compare_integers(Op op, const Scalar& a, const Scalar& b) {
  const DType dtype = promote(a.dtype(), b.dtype());
  if (ir::is_integer(dtype)) return folded_binary(op, folded_cast(a, dtype), folded_cast(b, dtype));
  const bool first_is_signed = ir::is_signed(a.dtype());
  const Scalar& signed_one = first_is_signed ? a : b;
  const bool if_negative = op == Op::not_equal || (op != Op::equal && first_is_signed);
  return folded_select(folded_binary(Op::less, signed_one, ir::zero(signed_one.dtype())),
                       ir::constant(if_negative, DType::boolean),
                       folded_binary(op, folded_cast(a, DType::u64), folded_cast(b, DType::u64)));
}

Expr compare(Op op, const Expr& a, const Expr& b) {
  const DType dtype = common_type({a, b});
  if (!ir::is_integer(a.dtype()) || !ir::is_integer(b.dtype())) return binary(op, a, b, dtype);
  // A weak integer narrows only if that is sure to keep its value.
  const auto narrowed = [&](const Element& e) {
    return e.weak && e.scalar.op() == Op::constant && fits(e, dtype) ? folded_cast(e.scalar, dtype) : e.scalar;
  };
  return map_elements(name_of(op), {a, b},
                      [&](const Elements& e) { return compare_integers(op, narrowed(e[0]), narrowed(e[1])); });
}

Expr filled_like(std::string_view op, const Expr& x, const Scalar& value) {
  return map_elements(op, {x}, [&](const Elements&) { return value; });
}

}  // namespace

Expr operator+(const Expr& a) { return unchanged(a); }
Expr operator-(const Expr& a) {
  return integer_literal(a) || is_integer_argument(a) ? 0 - a : unary(Op::neg, a, a.dtype());
}
Expr operator~(const Expr& a) { return unary(Op::bit_not, a, a.dtype()); }

Expr operator+(const Expr& a, const Expr& b) { return binary(Op::add, a, b); }
Expr operator-(const Expr& a, const Expr& b) { return binary(Op::sub, a, b); }
Expr operator*(const Expr& a, const Expr& b) { return binary(Op::mul, a, b); }
Expr operator%(const Expr& a, const Expr& b) { return binary(Op::mod, a, b, numeric_type(a, b)); }
Expr floor_divide(const Expr& x, const Expr& y) { return binary(Op::floor_div, x, y, numeric_type(x, y)); }
Expr operator&(const Expr& a, const Expr& b) { return binary(Op::bit_and, a, b); }
Expr operator|(const Expr& a, const Expr& b) { return binary(Op::bit_or, a, b); }
Expr operator^(const Expr& a, const Expr& b) {
  if (ir::is_inexact(common_type({a, b})))
    fail("^ is the exclusive or of integers, and does not take {} and {}; for a power, write **", describe(a),
         describe(b));
  return binary(Op::bit_xor, a, b);
}
Expr operator<<(const Expr& a, const Expr& count) {
  if (integer_literal(a) && integer_literal(count).value_or(-1) >= 0) return a * pow(2, count);
  return binary(Op::shift_left, a, count, numeric_type(a, count));
}
Expr operator>>(const Expr& a, const Expr& count) { return binary(Op::shift_right, a, count, numeric_type(a, count)); }
Expr atan2(const Expr& y, const Expr& x) { return binary(Op::atan2, y, x, inexact_type(y, x)); }
Expr hypot(const Expr& x, const Expr& y) { return binary(Op::hypot, x, y, inexact_type(x, y)); }
Expr copysign(const Expr& x, const Expr& y) { return binary(Op::copysign, x, y, inexact_type(x, y)); }
Expr minimum(const Expr& x, const Expr& y) { return binary(Op::minimum, x, y); }
Expr maximum(const Expr& x, const Expr& y) { return binary(Op::maximum, x, y); }

Expr operator/(const Expr& a, const Expr& b) {
  const DType dtype = common_type({a, b});
  return binary(Op::div, a, b, ir::is_inexact(dtype) ? dtype : DType::f64);
}

Expr pow(const Expr& x, const Expr& y) {
  const DType dtype = numeric_type(x, y);
  if (ir::is_integer(dtype) && !integer_literal(x) && integer_literal(y).value_or(0) < 0) {
    fail("pow: {} has no negative integer powers; write the exponent as a float", describe(x));
  }
  return binary(Op::pow, x, y, dtype);
}

Expr operator==(const Expr& a, const Expr& b) { return compare(Op::equal, a, b); }
Expr operator!=(const Expr& a, const Expr& b) { return compare(Op::not_equal, a, b); }
Expr operator<(const Expr& a, const Expr& b) { return compare(Op::less, a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return compare(Op::less_equal, a, b); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }

Expr astype(const Expr& x, DType dtype) {
  if (const Element* element = as_element(x)) return to_expr({.scalar = folded_cast(element->scalar, dtype)});
  if (x.dtype() == dtype && !is_weak(x)) return unchanged(x);
  return define("astype", x.extents(), [&](const Indices& i) { return ir::cast(at(x, i), dtype); });
}

Expr where(const Expr& condition, const Expr& x, const Expr& y) {
  const DType dtype = common_type({x, y});
  return map_elements("where", {condition, x, y}, [&](const Elements& e) {
    return folded_select(folded_cast(e[0].scalar, DType::boolean), promoted("where", e[1], dtype),
                         promoted("where", e[2], dtype));
  });
}

Expr abs(const Expr& x) { return x.dtype() == DType::boolean ? unchanged(x) : unary(Op::abs, x, x.dtype()); }
Expr sign(const Expr& x) { return unary(Op::sign, x, x.dtype()); }
Expr floor(const Expr& x) { return ir::is_inexact(x.dtype()) ? unary(Op::floor, x, x.dtype()) : unchanged(x); }
Expr ceil(const Expr& x) { return ir::is_inexact(x.dtype()) ? unary(Op::ceil, x, x.dtype()) : unchanged(x); }

Expr sqrt(const Expr& x) { return inexact_unary(Op::sqrt, x); }
Expr rsqrt(const Expr& x) { return inexact_unary(Op::rsqrt, x); }
Expr exp(const Expr& x) { return inexact_unary(Op::exp, x); }
Expr expm1(const Expr& x) { return inexact_unary(Op::expm1, x); }
Expr log(const Expr& x) { return inexact_unary(Op::log, x); }
Expr log1p(const Expr& x) { return inexact_unary(Op::log1p, x); }
Expr sin(const Expr& x) { return inexact_unary(Op::sin, x); }
Expr cos(const Expr& x) { return inexact_unary(Op::cos, x); }
Expr tanh(const Expr& x) { return inexact_unary(Op::tanh, x); }
Expr erf(const Expr& x) { return inexact_unary(Op::erf, x); }

Expr sigmoid(const Expr& x) {
  const DType dtype = inexact_type(x.dtype());
  const Scalar one = ir::constant(true, ir::compute_type(dtype));
  return map_elements("sigmoid", {x}, [&](const Elements& e) {
    const Scalar decay = folded_unary(Op::exp, folded_unary(Op::neg, folded_cast(e[0].scalar, one.dtype())));
    return folded_cast(folded_binary(Op::div, one, folded_binary(Op::add, one, decay)), dtype);
  });
}

Expr isnan(const Expr& x) {
  return ir::is_inexact(x.dtype()) ? unary(Op::isnan, x, x.dtype()) : filled_like("isnan", x, ir::zero(DType::boolean));
}

Expr conj(const Expr& x) { return ir::is_complex(x.dtype()) ? unary(Op::conj, x, x.dtype()) : unchanged(x); }
Expr real(const Expr& x) { return ir::is_complex(x.dtype()) ? unary(Op::real, x, x.dtype()) : unchanged(x); }

Expr imag(const Expr& x) {
  return ir::is_complex(x.dtype()) ? unary(Op::imag, x, x.dtype()) : filled_like("imag", x, ir::zero(x.dtype()));
}

}  // namespace tensorc
