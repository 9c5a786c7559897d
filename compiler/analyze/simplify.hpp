#pragma once

#include "ir/facts.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// An expression that has the same value wherever `facts` hold, with constants folded, the conditions that the facts
/// or the selects around them settle removed, and commutative operands in a fixed order. It keeps inf and NaN.
///
///     where(j <= i, where(j <= i + 1, 1 * A[i, j], 7), 0)  ->  where(j <= i, A[i, j], 0)
ir::Scalar simplify(const ir::Scalar& scalar, const ir::Facts& facts);

/// Simplifies the body, and makes a map of a reduction or scan that has nothing to combine.
ir::Definition simplify(const ir::Definition& definition);

}  // namespace tensorc::compiler
