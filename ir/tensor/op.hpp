#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/number.hpp"

namespace tensorc::ir {

/// What a scalar node computes. Operands share one type, which is the result's unless noted.
/// Integers wrap. f16 and bf16 are computed in f32, and need only round at a cast or a store.
enum class Op : std::uint8_t {
  constant,
  index,       ///< An index as an i64.
  inequality,  ///< The bool `index >= 0`. Only these guard loads and become loop bounds.
  load,        ///< An element at quasi-affine subscripts.
  gather,      ///< An element at subscripts that are i64 operands.
  cast,        ///< As `convert`.
  select,      ///< (bool, a, b). The side not chosen has no effect.

  neg,      ///< Not for bool.
  abs,      ///< Not for bool. Real for a complex operand.
  sign,     ///< Not for bool. NaN stays; z / |z| for a complex number, and 0 at 0.
  bit_not,  ///< Bool and integers.
  isnan,    ///< Float and complex; gives bool.
  ordinal,  ///< Of an f32 or f64: an unsigned integer of its size, in the same order. NaN is last, and -0 is 0.
  floor,    ///< Floats, as are `ceil` and `erf`.
  ceil,
  erf,
  sqrt,  ///< Float and complex, from here to `tanh`.
  rsqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tanh,
  conj,  ///< Complex, as are `real` and `imag`, which give the real type.
  real,
  imag,

  add,  ///< Not for bool, nor are `sub`, `mul` and `pow`.
  sub,
  mul,
  div,        ///< Float and complex.
  floor_div,  ///< Integers and floats, as in NumPy. An integer divided by 0 gives 0, and so does `mod`.
  mod,
  pow,    ///< A negative integer exponent gives the real power rounded toward zero, and 0 for base 0.
  atan2,  ///< Floats, as are `hypot` and `copysign`.
  hypot,
  copysign,
  minimum,  ///< Any type. NaN wins. Complex numbers order by real part, then imaginary.
  maximum,
  bit_and,  ///< Bool and integers.
  bit_or,
  bit_xor,
  shift_left,  ///< Integers. A count that is negative, or not below the width, shifts all bits out.
  shift_right,
  equal,  ///< Any type; these give bool.
  not_equal,
  less,
  less_equal,

  tuple,  ///< The term of a fold or scan that carries several numbers. See combiner.hpp.
};

constexpr bool is_unary(Op op) { return op >= Op::neg && op <= Op::imag; }
constexpr bool is_binary(Op op) { return op >= Op::add && op <= Op::less_equal; }
constexpr bool is_comparison(Op op) { return op >= Op::equal && op <= Op::less_equal; }
bool is_commutative(Op op);

/// The enumerator's name.
std::string_view name_of(Op op);

/// Whether a unary or binary op takes operands of this type, and what it then gives.
bool accepts(Op op, DType operand);
DType result_type(Op op, DType operand);

/// Applies a unary or binary op to operands of type `operand`: integers exactly, floats in double precision and
/// without rounding to their type.
Number evaluate(Op op, DType operand, std::span<const Number> operands);

/// What a reduction by `combiner` gives over no elements.
Number identity_of(Op combiner, DType dtype);

}  // namespace tensorc::ir
