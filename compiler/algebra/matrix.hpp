#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "kernels/node.hpp"

namespace tensorc::compiler::algebra {

/// A batch of matrices, given by its element over the batch axes, the row and the column. Batches broadcast: an axis
/// that the element does not use has extent 1, or is gone if it leads. So equal matrices have equal digests.
class Matrix {
 public:
  Matrix(Sizes shape, const ir::Scalar& element);
  explicit Matrix(const ir::Definition& tensor);
  explicit Matrix(const Expr& tensor) : Matrix(kernels::to_definition(tensor)) {}

  const Sizes& shape() const { return map_.shape(); }
  const ir::Scalar& element() const { return map_.body(); }
  const ir::Digest& digest() const { return map_.digest(); }
  DType dtype() const { return map_.dtype(); }
  Sizes batch() const { return {shape().begin(), shape().end() - 2}; }
  double count() const;
  const Size& rows() const { return shape()[row_variable()]; }
  const Size& columns() const { return shape().back(); }
  int row_variable() const { return map_.rank() - 2; }
  ir::Index row() const { return ir::Index::axis(row_variable(), rows()); }
  ir::Index column() const { return ir::Index::axis(row_variable() + 1, columns()); }

  /// `value`, which is in this one's variables and maybe one more, at the same item and these other subscripts.
  ir::Scalar moved(const ir::Scalar& value, const std::vector<ir::Index>& others) const;
  /// Another matrix over the same batch.
  Matrix with(const ir::Scalar& element) const { return {shape(), element}; }
  Matrix with(const Size& rows, const Size& columns, const ir::Scalar& element) const;
  std::pair<ir::Index, ir::Index> axes_for(const Size& rows, const Size& columns) const;

  Matrix adjoint() const;
  Matrix block(const ir::Interval& rows, const ir::Interval& columns) const;
  Expr expr() const;
  Expr diagonal() const;

 private:
  ir::Definition map_;
};

/// `value`, or if it loads a map, what that computes there. A conjugate around the load moves inward.
ir::Scalar looked_into(const ir::Scalar& value);

/// The two factors, if the matrix is their Kronecker product.
std::optional<std::pair<Matrix, Matrix>> kronecker_factors(const Matrix& matrix);

}  // namespace tensorc::compiler::algebra
