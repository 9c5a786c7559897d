#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;

/// As in NumPy's linalg, integers and bools count as f64.
DType solved_type(const Expr& a) { return ir::is_inexact(a.dtype()) ? a.dtype() : DType::f64; }

/// The element of a matrix in the batch that broadcasts to that of `i`.
ir::Scalar matrix_element(const Expr& a, const Indices& i, const ir::Index& column, DType dtype) {
  Indices subscripts = broadcast_subscripts(batch_of(a), {i.begin(), i.end() - 2});
  subscripts.push_back(i[i.size() - 2]);
  if (a.rank() > 1) subscripts.push_back(column);
  return ir::cast(at(a, subscripts), dtype);
}

ir::Scalar triangle_element(const Expr& a, ir::Triangle triangle, const Indices& i, DType dtype) {
  return ir::select(ir::in_triangle(triangle, i[i.size() - 2], i.back()), matrix_element(a, i, i.back(), dtype),
                    ir::zero(dtype));
}

}  // namespace

Expr cholesky(const Expr& a) {
  require_square("cholesky", a);
  const DType dtype = solved_type(a);
  const ir::Scalar lower = triangle_element(a, {}, ir::axes_of(a.extents()), ir::compute_type(dtype));
  return astype(to_expr(ir::Definition::cholesky("cholesky", a.extents(), lower)), dtype);
}

Expr solve_triangular(const Expr& t, const Expr& b, bool lower, bool unit) {
  constexpr std::string_view op = "solve_triangular";
  require_square(op, t);
  require_rank_at_least(op, b, 1);
  const Size n = t.extents().back();
  const Size rows = b.extents()[std::max(b.rank() - 2, 0)];
  if (rows != n) fail("{}: {} has {} rows, but {} has {}", op, describe(t), n, describe(b), rows);
  const std::optional<Sizes> batch = broadcast(batch_of(t), batch_of(b));
  if (!batch) fail("{}: the batch axes of {} and {} do not broadcast", op, describe(t), describe(b));

  Sizes shape = *batch;
  shape.insert(shape.end(), {n, b.rank() > 1 ? b.extents().back() : 1});
  Sizes augmented = shape;
  augmented.back() = checked_extent(op, n + shape.back());
  check_shape(op, augmented);

  const DType dtype = promote(solved_type(t), solved_type(b));
  const ir::Triangle triangle{lower, unit};
  const Indices i = ir::axes_of(augmented);
  const ir::Scalar system =
      ir::select(ir::at_most(i.back(), n - 1), triangle_element(t, triangle, i, ir::compute_type(dtype)),
                 matrix_element(b, i, i.back() - n, ir::compute_type(dtype)));
  const Expr x = astype(to_expr(ir::Definition::solve(std::string(op), shape, triangle, system)), dtype);
  return b.rank() > 1 ? x : reshape(x, {shape.begin(), shape.end() - 1});
}

}  // namespace tensorc
