#include "kernels/call.hpp"

#include <limits>

#include "ir/fail.hpp"
#include "kernels/build.hpp"

namespace tensorc::kernels {

std::vector<Expr> call_routine(std::string_view name, const ir::Call& call, const std::vector<Expr>& operands) {
  using enum ir::Routine;
  const std::optional<Sizes> batch = broadcast(batch_of(operands.front()), batch_of(operands.back()));
  if (!batch)
    fail("{}: the batch axes of {} and {} do not broadcast", name, describe(operands[0]), describe(operands[1]));

  const bool reads_triangle = call.routine == cholesky || call.routine == solve_triangular || call.routine == eigh;
  std::vector<ir::Definition> maps;
  for (const Expr& operand : operands) {
    Sizes shape = *batch;
    shape.insert(shape.end(), operand.extents().end() - 2, operand.extents().end());
    maps.push_back(to_definition(define(name, shape, [&](const Indices& i) {
      ir::Scalar element = at(operand, broadcast_subscripts(operand.extents(), i));
      if (!reads_triangle || !maps.empty()) return element;
      return ir::select(ir::in_triangle(call.triangle, i[i.size() - 2], i.back()), element, ir::zero(element.dtype()));
    })));
  }
  std::vector<Expr> results;
  for (const ir::Definition& result : ir::results_of(ir::Definition::call(std::string(name), call, maps)))
    results.push_back(to_expr(result));
  return results;
}

Expr as_matrices(const Expr& numbers) { return numbers[{Ellipsis{}, NewAxis{}, NewAxis{}}]; }
Expr as_rows(const Expr& vectors) { return vectors[{Ellipsis{}, NewAxis{}, Slice{}}]; }
Expr as_columns(const Expr& vectors) { return vectors[{Ellipsis{}, NewAxis{}}]; }

Expr nan_unless_finite(const Expr& value, int rank, const Expr& unread) {
  Expr is_finite = all(abs(unread) < std::numeric_limits<double>::infinity(), {-2, -1});
  for (int axis = 0; axis < rank; ++axis) is_finite = as_columns(is_finite);
  return where(is_finite, value, std::numeric_limits<double>::quiet_NaN());
}

Expr eye_like(const Expr& a) { return eye(a.extents().back(), std::nullopt, 0, a.dtype()); }

}  // namespace tensorc::kernels
