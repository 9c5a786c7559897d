#include "ir/tensor/op.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "ir/fail.hpp"
#include "ir/types.hpp"

namespace tensorc::ir {
namespace {

using Complex = std::complex<double>;

[[noreturn]] void unsupported(Op op) { bug("'{}' is applied to a type that it does not take", name_of(op)); }

template <typename Value>
bool compare(Op op, Value a, Value b) {
  switch (op) {
    case Op::equal: return a == b;
    case Op::not_equal: return a != b;
    case Op::less: return a < b;
    default: return a <= b;
  }
}

/// The result's bits, to be cut to the type's width. `Integer` is int64_t or uint64_t.
template <typename Integer>
std::uint64_t integer_result(Op op, Integer a, Integer b) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  const bool a_negative = a < Integer{1} && a != 0;
  const bool b_negative = b < Integer{1} && b != 0;
  const bool by_minus_one = b_negative && y == ~std::uint64_t{0};
  const auto rounds_up = [&] { return a % b != 0 && a_negative != b_negative; };
  switch (op) {
    case Op::neg: return -x;
    case Op::abs: return a_negative ? -x : x;
    case Op::sign: return a_negative ? ~std::uint64_t{0} : std::uint64_t{a != 0};
    case Op::bit_not: return ~x;
    case Op::add: return x + y;
    case Op::sub: return x - y;
    case Op::mul: return x * y;
    case Op::floor_div: return b == 0 || by_minus_one ? x * y : a / b - (rounds_up() ? 1 : 0);
    case Op::mod: return b == 0 || by_minus_one ? 0 : a % b + (rounds_up() ? b : 0);
    case Op::pow: {
      if (b_negative && x != 1 && -x != 1) return 0;
      std::uint64_t power = 1;
      for (std::uint64_t square = x, rest = y; rest != 0; square *= square, rest /= 2) {
        if (rest % 2 != 0) power *= square;
      }
      return power;
    }
    case Op::minimum: return std::min(a, b);
    case Op::maximum: return std::max(a, b);
    case Op::bit_and: return x & y;
    case Op::bit_or: return x | y;
    case Op::bit_xor: return x ^ y;
    case Op::shift_left: return y < 64 ? x << y : 0;
    case Op::shift_right: return y < 64 ? a >> y : a >> 63 >> 1;
    default: unsupported(op);
  }
}

template <typename Integer>
Number integer_op(Op op, DType dtype, Integer a, Integer b) {
  if (is_comparison(op)) return compare(op, a, b);
  if (dtype == DType::boolean && op == Op::bit_not) return a == 0;
  return convert(integer_result(op, a, b), dtype);
}

/// The remainder that has the divisor's sign.
double float_mod(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/// The quotient that goes with `float_mod`.
double float_floor_div(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  const double nearly_whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (nearly_whole == 0) return std::copysign(0.0, a / b);
  const double below = std::floor(nearly_whole);
  return nearly_whole - below > 0.5 ? below + 1 : below;
}

/// What real and complex numbers have in common.
template <typename Value>
Value inexact_op(Op op, Value a, Value b) {
  switch (op) {
    case Op::neg: return -a;
    case Op::sqrt: return std::sqrt(a);
    case Op::rsqrt: return 1.0 / std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::log: return std::log(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tanh: return std::tanh(a);
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::div: return a / b;
    case Op::pow: return b == 0.0 ? 1.0 : std::pow(a, b);
    default: unsupported(op);
  }
}

Number float_op(Op op, double a, double b) {
  if (is_comparison(op)) return compare(op, a, b);
  switch (op) {
    case Op::abs: return std::abs(a);
    case Op::sign: return a == 0 || std::isnan(a) ? a + 0.0 : std::copysign(1.0, a);
    case Op::isnan: return std::isnan(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::erf: return std::erf(a);
    case Op::expm1: return std::expm1(a);
    case Op::log1p: return std::log1p(a);
    case Op::mul: return a * b;
    case Op::floor_div: return float_floor_div(a, b);
    case Op::mod: return float_mod(a, b);
    case Op::atan2: return std::atan2(a, b);
    case Op::hypot: return std::hypot(a, b);
    case Op::copysign: return std::copysign(a, b);
    case Op::minimum: return a < b || std::isnan(a) ? a : b;
    case Op::maximum: return a > b || std::isnan(a) ? a : b;
    default: return inexact_op(op, a, b);
  }
}

template <typename Bits, typename Float>
std::uint64_t ordinal_of(Float a) {
  constexpr Bits last = std::numeric_limits<Bits>::max();
  constexpr Bits middle = last / 2 + 1;
  const auto magnitude = std::bit_cast<Bits>(std::abs(a));
  return std::isnan(a) ? last : a < 0 ? middle - magnitude : middle + magnitude;
}

Number complex_op(Op op, Complex a, Complex b) {
  const auto has_nan = [](Complex z) { return std::isnan(z.real()) || std::isnan(z.imag()); };
  const auto precedes = [&](Op order, Complex x, Complex y) {
    if (has_nan(x) || has_nan(y)) return false;
    return x.real() == y.real() ? compare(order, x.imag(), y.imag()) : x.real() < y.real();
  };
  switch (op) {
    case Op::abs: return std::abs(a);
    case Op::sign: return a == 0.0 ? 0.0 : a / std::abs(a);
    case Op::isnan: return has_nan(a);
    case Op::expm1: {
      const double half_sine = std::sin(a.imag() / 2);
      return Complex(std::expm1(a.real()) * std::cos(a.imag()) - 2 * half_sine * half_sine,
                     std::exp(a.real()) * std::sin(a.imag()));
    }
    case Op::log1p:
      if (!(std::abs(a) < 0.5)) return std::log(a + 1.0);
      return Complex(std::log1p(a.real() * (2 + a.real()) + a.imag() * a.imag()) / 2, std::arg(a + 1.0));
    case Op::conj: return std::conj(a);
    case Op::real: return a.real();
    case Op::imag: return a.imag();
    // As NumPy multiplies, without C's recovery of infinities.
    case Op::mul: return Complex(a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real());
    case Op::minimum: return has_nan(a) || precedes(Op::less, a, b) ? a : b;
    case Op::maximum: return has_nan(a) || precedes(Op::less, b, a) ? a : b;
    case Op::equal: return a == b;
    case Op::not_equal: return a != b;
    case Op::less:
    case Op::less_equal: return precedes(op, a, b);
    default: return inexact_op(op, a, b);
  }
}

}  // namespace

bool is_commutative(Op op) {
  switch (op) {
    case Op::add:
    case Op::mul:
    case Op::minimum:
    case Op::maximum:
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
    case Op::hypot:
    case Op::equal:
    case Op::not_equal: return true;
    default: return false;
  }
}

std::string_view name_of(Op op) {
  constexpr auto names = std::to_array<std::string_view>(
      {"constant",   "index",  "inequality", "load",       "gather",      "cast",     "select",    "neg",
       "abs",        "sign",   "bit_not",    "isnan",      "ordinal",     "floor",    "ceil",      "erf",
       "sqrt",       "rsqrt",  "exp",        "expm1",      "log",         "log1p",    "sin",       "cos",
       "tanh",       "conj",   "real",       "imag",       "add",         "sub",      "mul",       "div",
       "floor_div",  "mod",    "pow",        "atan2",      "hypot",       "copysign", "minimum",   "maximum",
       "bit_and",    "bit_or", "bit_xor",    "shift_left", "shift_right", "equal",    "not_equal", "less",
       "less_equal", "tuple"});
  static_assert(names.size() == static_cast<std::size_t>(Op::tuple) + 1);
  return names[static_cast<std::size_t>(op)];
}

bool accepts(Op op, DType operand) {
  switch (op) {
    case Op::neg:
    case Op::abs:
    case Op::sign:
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::pow: return operand != DType::boolean;
    case Op::bit_not:
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor: return !is_inexact(operand);
    case Op::shift_left:
    case Op::shift_right: return is_integer(operand);
    case Op::atan2:
    case Op::hypot:
    case Op::copysign:
    case Op::floor:
    case Op::ceil:
    case Op::erf: return is_float(operand);
    case Op::ordinal: return operand == DType::f32 || operand == DType::f64;
    case Op::conj:
    case Op::real:
    case Op::imag: return is_complex(operand);
    case Op::floor_div:
    case Op::mod: return is_integer(operand) || is_float(operand);
    case Op::minimum:
    case Op::maximum: return true;
    default: return is_comparison(op) || ((is_unary(op) || is_binary(op)) && is_inexact(operand));
  }
}

DType result_type(Op op, DType operand) {
  if (is_comparison(op) || op == Op::isnan) return DType::boolean;
  if (op == Op::ordinal) return operand == DType::f32 ? DType::u32 : DType::u64;
  return op == Op::abs || op == Op::real || op == Op::imag ? real_type(operand) : operand;
}

Number evaluate(Op op, DType operand, std::span<const Number> operands) {
  const Number& a = operands.front();
  const Number& b = operands.back();
  if (op == Op::ordinal && operand == DType::f32)
    return ordinal_of<std::uint32_t>(static_cast<float>(std::get<double>(a)));
  if (op == Op::ordinal) return ordinal_of<std::uint64_t>(std::get<double>(a));
  if (is_float(operand)) return float_op(op, std::get<double>(a), std::get<double>(b));
  if (is_complex(operand)) return complex_op(op, std::get<Complex>(a), std::get<Complex>(b));
  if (is_signed(operand)) return integer_op(op, operand, std::get<std::int64_t>(a), std::get<std::int64_t>(b));
  if (is_unsigned(operand)) return integer_op(op, operand, std::get<std::uint64_t>(a), std::get<std::uint64_t>(b));
  return integer_op<std::uint64_t>(op, operand, std::get<bool>(a) ? 1 : 0, std::get<bool>(b) ? 1 : 0);
}

Number identity_of(Op combiner, DType dtype) {
  if (combiner == Op::add || combiner == Op::mul) return convert(combiner == Op::mul, dtype);
  if (dtype == DType::boolean) return combiner == Op::minimum;
  const double end = (combiner == Op::minimum ? 1 : -1) * std::numeric_limits<double>::infinity();
  return convert(Complex(end, end), dtype);
}

}  // namespace tensorc::ir
