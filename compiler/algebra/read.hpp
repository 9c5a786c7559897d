#pragma once

#include <functional>

#include "compiler/algebra/context.hpp"

namespace tensorc::compiler::algebra {

/// Whether a tensor may be taken apart, rather than read.
using IsOpen = std::function<bool(const ir::Definition&)>;

/// The matrix as a chain, through the open products, solves and sums that it is made of, up to a limit. An inverse
/// becomes the factors that `inverse_of` gives it.
///
///     inv(posdef(A)) @ (2 * B @ C).mT  ->  2, [inv(L).mH, inv(L), C.mT, B.mT]
Chain chain_of(const Matrix& matrix, const IsOpen& is_open, Context& context);

/// The same through all tensors, and through conversions to a wider type, for what it shows of the matrix.
Chain structure_of(const Matrix& matrix, Context& context);

/// The matrix as one factor.
Factor stored_factor(const Matrix& matrix, Context& context);

}  // namespace tensorc::compiler::algebra
