#include "compiler/algebra/operators.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/algebra/evaluate.hpp"
#include "compiler/algebra/read.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "kernels/build.hpp"
#include "kernels/call.hpp"

namespace tensorc::compiler::algebra {
namespace {

using ir::Index;
using kernels::at;
using kernels::define;
using kernels::Indices;

Size rows_of(const Expr& a) { return a.extents()[a.rank() - 2]; }

/// By halves, a triangle's inverse takes a third of the work of a solve with the identity.
Expr lower_inverse(const Expr& t, bool unit, std::int64_t least_order) {
  const Size n = rows_of(t);
  if (n <= least_order) return tril(solve_triangular(t, kernels::eye_like(t), true, unit));
  const Size half = ir::round_up(n / 2, 64);
  const Slice first{0, half};
  const Slice second{half};
  const Expr corner = t[{Ellipsis{}, second, second}];
  const Expr top = lower_inverse(t[{Ellipsis{}, first, first}], unit, least_order);
  const Expr below = solve_triangular(corner, -matmul(t[{Ellipsis{}, second, first}], top), true, unit);
  const Expr bottom = lower_inverse(corner, unit, least_order);
  return tril(concat(
      {concat({top, zeros(with_batch_of(t, {half, n - half}), t.dtype())}, -1), concat({below, bottom}, -1)}, -2));
}

Expr rows_picked(const Expr& b, const Expr& order) {
  const Expr places = kernels::as_columns(order);
  const Sizes shape = kernels::broadcast(b.extents(), places.extents()).value();
  return define("exchanged rows", shape, [&](const Indices& i) {
    std::vector<ir::Scalar> subscripts;
    for (const Index& subscript : kernels::broadcast_subscripts(b.extents(), i))
      subscripts.push_back(ir::index_value(subscript));
    Indices row = kernels::broadcast_subscripts(places.extents(), i);
    row.pop_back();
    subscripts[b.rank() - 2] = ir::clamped(ir::cast(at(order, row), DType::i64), rows_of(b));
    return ir::gather(kernels::to_definition(b), subscripts);
  });
}

Expr undoing(const Expr& order) {
  return kernels::define_reduction("order", order.extents(), ir::Op::add, {order.extents().back()}, [&](Indices i) {
    const Index place = i[i.size() - 2];
    i.erase(i.end() - 2);
    const ir::Scalar is_found = ir::binary(ir::Op::equal, ir::cast(at(order, i), DType::i64), ir::index_value(place));
    return ir::select(is_found, ir::cast(ir::index_value(i.back()), DType::i32), ir::zero(DType::i32));
  });
}

/// Matrices of `outer * inner` rows and m columns, as those of `inner` rows and `outer * m` columns.
Expr fast_rows_first(const Expr& a, const Size& outer, const Size& inner) {
  const Size m = ir::element_count(Sizes(a.extents().end() - 2, a.extents().end())) / (outer * inner);
  const Expr cube = reshape(a, with_batch_of(a, {outer, inner, m}));
  std::vector<int> axes = kernels::axes_of("kron", cube, {});
  std::swap(axes[axes.size() - 3], axes[axes.size() - 2]);
  return reshape(transpose(cube, axes), with_batch_of(a, {inner, outer * m}));
}

}  // namespace

Sizes with_batch_of(const Expr& matrices, const Sizes& item) {
  Sizes shape = kernels::batch_of(matrices);
  shape.insert(shape.end(), item.begin(), item.end());
  return shape;
}

Expr joined(std::vector<Expr> parts, int axis) {
  Sizes batch;
  for (const Expr& part : parts) batch = kernels::broadcast(batch, kernels::batch_of(part)).value();
  for (Expr& part : parts) {
    Sizes shape = batch;
    shape.insert(shape.end(), part.extents().end() - 2, part.extents().end());
    part = broadcast_to(part, shape);
  }
  return parts.size() == 1 ? parts.front() : concat(parts, axis);
}

Expr times(const Factor& factor, const Expr& b) {
  return factor.action ? factor.action->apply(b, factor.is_adjoint) : matmul(factor.matrix.value().expr(), b);
}

Expr elements_of(const Factor& factor, DType dtype) {
  if (factor.matrix) return factor.matrix->expr();
  if (!factor.action->elements) return times(factor, eye(factor.rows(), std::nullopt, 0, dtype));
  return factor.is_adjoint ? factor.action->elements().mH() : factor.action->elements();
}

Expr mirrored(const Expr& lower) {
  return define("symmetric", lower.extents(), [&](const Indices& i) {
    Indices image = i;
    std::swap(image[i.size() - 2], image.back());
    return ir::select(ir::at_most(i.back(), image.back()), at(lower, i), conjugated(at(lower, image)));
  });
}

Expr nan_if_singular(const Expr& pivots) {
  const Expr one = astype(1, pivots.dtype());
  return kernels::as_matrices(where(any(pivots == 0, -1), one * std::numeric_limits<double>::quiet_NaN(), one));
}

Factor diagonal_inverse(const Matrix& matrix) {
  const Expr d = matrix.diagonal();
  const double n = estimate(matrix.rows());
  const auto apply = [=](const Expr& b, bool is_adjoint) { return b / kernels::as_columns(is_adjoint ? conj(d) : d); };
  Factor factor =
      Factor::of({apply, n, [=] { return diag_embed(1 / d); }, n}, "diagonal", matrix, !ir::is_complex(d.dtype()));
  factor.density = 1 / n;
  return factor;
}

Factor triangular_inverse(const Matrix& matrix, ir::Triangle triangle) {
  // An upper triangle is the adjoint of a lower one, and so shares its products.
  if (!triangle.lower) return triangular_inverse(matrix.adjoint(), {true, triangle.unit}).adjoint();
  const Matrix read = matrix.with(masked(ir::in_triangle(triangle, matrix.row(), matrix.column()), matrix.element()));
  const Expr t = read.expr();
  const double n = estimate(matrix.rows());
  const auto apply = [=](const Expr& b, bool is_adjoint) {
    return solve_triangular(is_adjoint ? t.mH() : t, b, !is_adjoint, triangle.unit);
  };
  const auto elements = [=] {
    return lower_inverse(t, triangle.unit, std::max<std::int64_t>(typical(rows_of(t)) / 8, 192));
  };
  Factor factor =
      Factor::of({apply, n * n, elements, n * n * n / 3}, triangle.unit ? "unit triangle" : "triangle", read);
  factor.density = 0.5;
  return factor;
}

Factor permutation(const Expr& order, const Matrix& matrix) {
  const auto apply = [=](const Expr& b, bool is_adjoint) {
    return rows_picked(b, is_adjoint ? undoing(order) : order);
  };
  return Factor::of({apply, 0}, "permutation", matrix);
}

Expr band_storage(const Matrix& matrix, const Band& band) {
  const auto [i, k] = matrix.axes_for(matrix.rows(), band.width());
  const Index j = i + k - band.below;
  const ir::Scalar is_inside = conjoin(ir::inequality(j), ir::at_most(j, matrix.rows() - 1));
  return matrix.with(matrix.rows(), band.width(), masked(is_inside, matrix.moved(matrix.element(), {i, j}))).expr();
}

std::vector<Expr> solve_band(const Matrix& matrix, const Band& band, bool pivots, const Expr& b) {
  const ir::Call call{.routine = ir::Routine::band_solve, .below = band.below, .pivots = pivots};
  return kernels::call_routine("solve", call, {band_storage(matrix, band), b});
}

Expr kronecker_times(const Map& first, const Map& second, const Size& length, const Expr& b) {
  const Size m = b.extents().back();
  const Expr half = first(reshape(b, with_batch_of(b, {rows_of(b) / length, length * m})));
  const Expr whole = second(fast_rows_first(half, rows_of(half), length));
  return reshape(fast_rows_first(whole, rows_of(whole), rows_of(half)),
                 with_batch_of(whole, {rows_of(half) * rows_of(whole), m}));
}

Factor kronecker_product(const Matrix& whole, const std::pair<Matrix, Matrix>& parts, Context& context) {
  const auto apply = [parts, &context](const Expr& b, bool is_adjoint) {
    const auto by = [&](const Matrix& part) -> Map {
      return [&](const Expr& x) {
        const Matrix factor = is_adjoint ? part.adjoint() : part;
        const auto inner = kronecker_factors(factor);
        return inner ? times(kronecker_product(factor, *inner, context), x) : matmul(factor.expr(), x);
      };
    };
    const Size length = is_adjoint ? parts.second.rows() : parts.second.columns();
    return context.remark(kronecker_times(by(parts.first), by(parts.second), length, b),
                          "A Kronecker product is applied factor by factor, and never formed.");
  };
  const double flops =
      2 * estimate(parts.first.rows() * parts.second.columns() * (parts.first.columns() + parts.second.rows()));
  Factor factor = stored_factor(whole, context);
  factor.action =
      std::make_shared<const Operator>(Operator{apply, flops, {}, estimate(whole.rows() * whole.columns())});
  return factor;
}

}  // namespace tensorc::compiler::algebra
