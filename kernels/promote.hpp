#pragma once

// NumPy 2's rules for the types of results.

#include <string_view>
#include <vector>

#include "kernels/fold.hpp"
#include "kernels/node.hpp"

namespace tensorc::kernels {

/// The least type that holds both. bf16 promotes as f16 does, and the two together give f32.
DType promote(DType a, DType b);

/// The type in which operands meet. A weak one counts only if it is of a higher kind (bool, integer, float, complex)
/// than all the others.
DType common_type(const std::vector<Expr>& operands);

/// The type of `sqrt` and its kin.
DType inexact_type(DType dtype);
DType inexact_type(const Expr& a, const Expr& b);

/// The type of `sum` and its kin: integers widen to 64 bits.
DType sum_type(DType dtype);

/// False for an integer literal that is out of the range of the integer type `dtype`.
bool fits(const Element& element, DType dtype);

/// Whether this is an integer that promotes like a literal, but whose value comes with each call.
bool is_integer_argument(const Element& element);
/// Assumes that such an integer lies in a range.
void assume_within(const Element& element, WideRange range);

/// `element` as the `dtype` that it meets in `op`. Throws if it does not fit.
ir::Scalar promoted(std::string_view op, const Element& element, DType dtype);

/// The IR has no arithmetic on bool. This is the op or combiner that does the work of `add` or `mul` on `dtype`.
ir::Op binary_op_for(ir::Op op, DType dtype);
ir::Op combiner_for(ir::Op op, DType dtype);

}  // namespace tensorc::kernels
