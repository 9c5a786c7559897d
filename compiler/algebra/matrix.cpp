#include "compiler/algebra/matrix.hpp"

#include <algorithm>
#include <array>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/seams.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/tensor/walk.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::compiler::algebra {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

Definition broadcastable(Sizes shape, const Scalar& given) {
  const Scalar element = simplify(given, ir::Facts(ir::Zone(shape)));
  const int row = static_cast<int>(shape.size()) - 2;
  for (int axis = 0; axis < row; ++axis) {
    if (!element.uses(axis)) shape[axis] = 1;
  }
  int leading = 0;
  while (leading < row && !element.uses(leading)) ++leading;
  if (leading == 0) return Definition::map("matrix", shape, element);
  shape.erase(shape.begin(), shape.begin() + leading);
  std::vector<Index> renamed = ir::axes_of(shape);
  renamed.insert(renamed.begin(), leading, 0);
  return simplify(Definition::map("matrix", shape, ir::substitute(element, renamed)));
}

/// The extent of the fast part of a variable that a load divides; otherwise 1.
Size period_of(const Scalar& value, const Sizes& shape, int variable) {
  Size period = 1;
  for (const Scalar& node : ir::nodes_of(value)) {
    for (const Index& subscript : node.op() == Op::load ? node.subscripts() : std::vector<Index>()) {
      if (const std::optional<Seam> seam = find_seam(subscript, shape, VariableSet{1} << variable))
        period = max_of(period, seam->inner);
    }
  }
  return period;
}

}  // namespace

Matrix::Matrix(Sizes shape, const Scalar& element) : map_(broadcastable(std::move(shape), element)) {}

Matrix::Matrix(const Definition& tensor) : Matrix(tensor.shape(), ir::whole_load(tensor)) {}

double Matrix::count() const { return points_in(batch()); }

Scalar Matrix::moved(const Scalar& value, const std::vector<Index>& others) const {
  std::vector<Index> point = ir::axes_of(batch());
  point.insert(point.end(), others.begin(), others.end());
  return ir::substitute(value, point);
}

Matrix Matrix::with(const Size& rows, const Size& columns, const Scalar& element) const {
  Sizes extents = batch();
  extents.insert(extents.end(), {rows, columns});
  return {extents, element};
}

std::pair<Index, Index> Matrix::axes_for(const Size& rows, const Size& columns) const {
  return {Index::axis(row_variable(), rows), Index::axis(row_variable() + 1, columns)};
}

Matrix Matrix::adjoint() const {
  const auto [i, j] = axes_for(columns(), rows());
  return with(columns(), rows(), conjugated(moved(element(), {j, i})));
}

Matrix Matrix::block(const ir::Interval& rows, const ir::Interval& columns) const {
  const auto [i, j] = axes_for(rows.size(), columns.size());
  return with(rows.size(), columns.size(), moved(element(), {i + rows.lo, j + columns.lo}));
}

Expr Matrix::expr() const {
  return kernels::to_expr(ir::is_whole_load(element(), shape()) ? element().tensor() : map_);
}

Expr Matrix::diagonal() const {
  const Sizes extents(shape().begin(), shape().end() - 1);
  return kernels::to_expr(simplify(Definition::map("diagonal", extents, moved(element(), {row(), row()}))));
}

Scalar looked_into(const Scalar& value) {
  const Scalar& load = value.op() == Op::conj ? value.operand(0) : value;
  if (load.op() != Op::load || load.tensor().kind() != Definition::Kind::map) return value;
  const Scalar inside = ir::substitute(load.tensor().body(), load.subscripts());
  return value.op() == Op::conj ? conjugated(inside) : inside;
}

namespace {

/// For a product `value`, whose part `sample` shows the extents of the second factor.
std::optional<std::pair<Matrix, Matrix>> factors_by(const Matrix& matrix, const Scalar& value, const Scalar& sample) {
  const int row = matrix.row_variable();
  const Size height = period_of(sample, matrix.shape(), row);
  const Size width = period_of(sample, matrix.shape(), row + 1);
  if (surely(height == 1) || surely(width == 1)) return std::nullopt;

  // The slow row and column, and then the fast ones.
  const Sizes extents{matrix.rows() / height, matrix.columns() / width, height, width};
  const std::vector<Index> digits = ir::axes_of(extents, row);
  const Scalar cut = matrix.moved(value, {digits[0] * height + digits[2], digits[1] * width + digits[3]});
  const auto avoids = [&](const Scalar& side, int first) { return !side.uses(first) && !side.uses(first + 1); };
  const int slow = avoids(cut.operand(0), row + 2) ? 0 : 1;
  if (!avoids(cut.operand(slow), row + 2) || !avoids(cut.operand(1 - slow), row)) return std::nullopt;
  const auto [i, j] = matrix.axes_for(height, width);
  return std::pair(matrix.with(extents[0], extents[1], cut.operand(slow)),
                   matrix.with(height, width, matrix.moved(cut.operand(1 - slow), {0, 0, i, j})));
}

}  // namespace

std::optional<std::pair<Matrix, Matrix>> kronecker_factors(const Matrix& matrix) {
  const Scalar value = looked_into(matrix.element());
  if (value.op() != Op::mul) return std::nullopt;
  // A factor that is a reshaped product has periods of its own.
  for (const Scalar& sample : {value, value.operand(0), value.operand(1)}) {
    if (auto factors = factors_by(matrix, value, sample)) return factors;
  }
  return std::nullopt;
}

}  // namespace tensorc::compiler::algebra
