#pragma once

// Scalar constructors that keep literals literal and indices quasi-affine: `2 * 3 - 1` can then be an axis, `2 * i + 1`
// the subscript of a load, and `j <= i` a guard. They simplify nothing else.

#include <optional>

#include "ir/tensor/program.hpp"
#include "ir/wide.hpp"

namespace tensorc::kernels {

/// An interval that can hold the values of both i64 and u64.
struct WideRange {
  ir::Wide lo;
  ir::Wide hi;

  bool contains(ir::Wide value) const { return lo <= value && value <= hi; }
  bool contains(const WideRange& other) const { return lo <= other.lo && other.hi <= hi; }
};

/// The values of an integer type or bool.
WideRange range_of(DType dtype);

std::optional<ir::Wide> integer_constant(const ir::Scalar& scalar);

/// The index that an i64 stands for, if it is one or a constant.
std::optional<ir::Index> as_index(const ir::Scalar& scalar);

ir::Scalar folded_cast(const ir::Scalar& operand, DType dtype);
ir::Scalar folded_select(const ir::Scalar& condition, const ir::Scalar& chosen, const ir::Scalar& otherwise);
ir::Scalar folded_unary(ir::Op op, const ir::Scalar& operand);
ir::Scalar folded_binary(ir::Op op, const ir::Scalar& a, const ir::Scalar& b);

/// Python's `+ - * // % **` on integer literals, which never wrap: a result that fits neither i64 nor u64 throws.
/// Gives nothing for another op.
std::optional<ir::Scalar> literal_arithmetic(ir::Op op, ir::Wide a, ir::Wide b);

}  // namespace tensorc::kernels
