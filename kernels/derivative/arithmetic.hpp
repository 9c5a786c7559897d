#pragma once

// Operators on the IR's scalars, so that a derivative reads as a textbook prints it.

#include "ir/tensor/program.hpp"
#include "ir/types.hpp"

namespace tensorc::kernels::derivative {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// A constant of the type that `like` has.
inline Scalar number(double value, const Scalar& like) { return ir::constant(value, like.dtype()); }

inline bool is_number(const Scalar& x, double value) { return x.op() == Op::constant && x == number(value, x); }

inline Scalar operator-(const Scalar& a) { return a.op() == Op::neg ? a.operand(0) : ir::unary(Op::neg, a); }
inline Scalar operator+(const Scalar& a, const Scalar& b) { return ir::binary(Op::add, a, b); }
inline Scalar operator-(const Scalar& a, const Scalar& b) { return ir::binary(Op::sub, a, b); }
inline Scalar operator/(const Scalar& a, const Scalar& b) { return ir::binary(Op::div, a, b); }

inline Scalar operator*(const Scalar& a, const Scalar& b) {
  if (is_number(a, 1)) return b;
  return is_number(b, 1) ? a : ir::binary(Op::mul, a, b);
}

inline Scalar operator+(double a, const Scalar& b) { return number(a, b) + b; }
inline Scalar operator-(double a, const Scalar& b) { return number(a, b) - b; }
inline Scalar operator*(double a, const Scalar& b) { return number(a, b) * b; }

inline Scalar conjugate(const Scalar& z) {
  if (!ir::is_complex(z.dtype())) return z;
  return z.op() == Op::conj ? z.operand(0) : ir::unary(Op::conj, z);
}

inline Scalar imaginary_unit(DType dtype) { return ir::constant(std::complex(0.0, 1.0), dtype); }

/// As `ir::cast`, but it takes the real part by name where it has to.
inline Scalar converted(const Scalar& x, DType dtype) {
  return ir::cast(ir::is_complex(x.dtype()) && !ir::is_complex(dtype) ? ir::unary(Op::real, x) : x, dtype);
}

inline Scalar equals(const Scalar& a, const Scalar& b) { return ir::binary(Op::equal, a, b); }

inline Scalar negation(const Scalar& condition) {
  if (condition.op() == Op::inequality) return ir::inequality(-condition.index() - 1);
  return condition.op() == Op::bit_not ? condition.operand(0) : ir::unary(Op::bit_not, condition);
}

inline Scalar zero_unless(const Scalar& condition, const Scalar& x) {
  return ir::select(condition, x, ir::zero(x.dtype()));
}

}  // namespace tensorc::kernels::derivative
