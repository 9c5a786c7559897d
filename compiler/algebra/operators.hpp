#pragma once

// The operators that inverses are made of.

#include <utility>

#include "compiler/algebra/context.hpp"

namespace tensorc::compiler::algebra {

/// The factor times `b`.
Expr times(const Factor& factor, const Expr& b);
Expr elements_of(const Factor& factor, DType dtype);

/// The Hermitian matrix that has this lower triangle.
Expr mirrored(const Expr& lower);

/// A scale that is NaN for each matrix with a pivot of 0, and otherwise 1.
Expr nan_if_singular(const Expr& pivots);

Factor diagonal_inverse(const Matrix& matrix);
/// It reads only that triangle of the matrix.
Factor triangular_inverse(const Matrix& matrix, ir::Triangle triangle);
/// Takes row `order[i]` to row i. The matrix is the one that it was found for.
Factor permutation(const Expr& order, const Matrix& matrix);

/// The diagonals of a band, as routines take them.
Expr band_storage(const Matrix& matrix, const Band& band);
/// The solution and the pivots.
std::vector<Expr> solve_band(const Matrix& matrix, const Band& band, bool pivots, const Expr& b);

using Map = std::function<Expr(const Expr&)>;
/// The Kronecker product of two maps, times `b`. The second takes vectors of this `length`.
Expr kronecker_times(const Map& first, const Map& second, const Size& length, const Expr& b);
Factor kronecker_product(const Matrix& whole, const std::pair<Matrix, Matrix>& parts, Context& context);

/// The batch axes of `matrices`, and then these.
Sizes with_batch_of(const Expr& matrices, const Sizes& item);

/// Matrices whose batches broadcast, side by side along axis -1, or one above the other along -2.
Expr joined(std::vector<Expr> parts, int axis);

}  // namespace tensorc::compiler::algebra
