#pragma once

// Where a matrix is zero by structure: whether it is a triangle, a band, or made of blocks.

#include <optional>

#include "compiler/algebra/matrix.hpp"

namespace tensorc::compiler::algebra {

/// How many diagonals may be other than zero on each side of the main one.
struct Band {
  std::int64_t below;
  std::int64_t above;

  std::int64_t width() const { return below + above + 1; }
};

class Sparsity {
 public:
  /// A condition on the matrix's indices, outside which it is zero.
  ir::Scalar where_nonzero(const Matrix& matrix) { return of(matrix.element(), matrix.shape(), 0); }

  /// The share of its elements that may be other than zero.
  double density_of(const Matrix& matrix);
  bool is_zero(const Matrix& matrix);

  // These are for square matrices.
  Band band_of(const Matrix& matrix);
  bool is_identity(const Matrix& matrix);
  bool has_zero_on_diagonal(const Matrix& matrix);
  /// An order at which it falls into two square blocks, with zeros on at least one side of them.
  std::optional<std::int64_t> split_of(const Matrix& matrix);
  /// The order of its blocks, if it has equal ones on its diagonal and no others.
  std::optional<std::int64_t> block_order_of(const Matrix& matrix);

 private:
  ir::Scalar of(const ir::Scalar& value, const Sizes& domain, int depth);
  ir::Scalar of(const ir::Definition& tensor, int depth);
  ir::Scalar of_call(const ir::Definition& call, int depth);

  ir::NodeMap<ir::Definition, ir::Scalar> known_;
};

}  // namespace tensorc::compiler::algebra
