// Factorizations, solves and determinants, with the shapes and the defaults of numpy.linalg.

#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/call.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;
using ir::Routine;

/// As in NumPy's linalg, integers and bools count as f64.
DType solved_type(const Expr& a) { return ir::is_inexact(a.dtype()) ? a.dtype() : DType::f64; }

Expr computable(const Expr& a, DType dtype) {
  return a.dtype() == ir::compute_type(dtype) ? a : astype(a, ir::compute_type(dtype));
}
Expr computable(const Expr& a) { return computable(a, solved_type(a)); }

/// Routines compute 16 bits in f32.
Expr rounded(const Expr& result, DType dtype) { return ir::is_half(dtype) ? astype(result, dtype) : result; }

std::vector<Expr> of_square(std::string_view op, Routine routine, const Expr& a) {
  require_square(op, a);
  std::vector<Expr> results = call_routine(op, {routine}, {computable(a)});
  for (Expr& result : results) result = rounded(result, a.dtype());
  return results;
}

Expr solution(std::string_view op, const ir::Call& call, const Expr& a, const Expr& b) {
  require_square(op, a);
  require_rank_at_least(op, b, 1);
  const Size n = a.extents().back();
  const Size rows = b.extents()[std::max(b.rank() - 2, 0)];
  if (rows != n) fail("{}: {} has {} rows, but {} has {}", op, describe(a), n, describe(b), rows);
  if (!broadcast(batch_of(a), batch_of(b)))
    fail("{}: the batch axes of {} and {} do not broadcast", op, describe(a), describe(b));

  const DType dtype = promote(solved_type(a), solved_type(b));
  const Expr right_side = computable(b.rank() > 1 ? b : as_columns(b), dtype);
  const Expr x = rounded(call_routine(op, call, {computable(a, dtype), right_side}).front(), dtype);
  return b.rank() > 1 ? x : x[{Ellipsis{}, 0}];
}

Size height_of(const Expr& a) { return a.extents()[a.rank() - 2]; }
Size width_of(const Expr& a) { return a.extents().back(); }
Expr columns_of(const Expr& a, const Slice& columns) { return a[{Ellipsis{}, columns}]; }

Expr for_each_matrix(std::string_view op, const Expr& a, bool value, DType dtype) {
  return define(op, batch_of(a), [&](const Indices&) { return ir::constant(value, dtype); });
}

/// The orthonormal columns `q`, and then as many more as make a square. Those come from `q` itself: where a matrix
/// lacks rank, rounding chooses some columns of its Q, and a second factorization of that matrix may choose others.
Expr completed(std::string_view op, const Expr& q) {
  if (height_of(q) == width_of(q)) return q;
  std::vector<std::pair<Size, Size>> widths(q.rank(), {0, 0});
  widths.back().second = height_of(q) - width_of(q);
  const Expr square = call_routine(op, {Routine::qr}, {pad(stop_gradient(q), widths)}).front();
  return concat({q, columns_of(square, {width_of(q)})}, -1);
}

/// Which of the singular values of `a` do not count as 0.
Expr are_significant(const Expr& values, const Expr& a, const std::optional<Expr>& rtol) {
  if (values.extents().back() == 0) return values > 0;
  const Expr fraction =
      rtol ? *rtol : Expr(max_of(height_of(a), width_of(a))) * (2 * ir::unit_roundoff(solved_type(a)));
  return ~(values <= (fraction * values[{Ellipsis{}, 0}])[{Ellipsis{}, NewAxis{}}]);
}

}  // namespace

Expr cholesky(const Expr& a) { return of_square("cholesky", Routine::cholesky, a).front(); }

Expr solve_triangular(const Expr& t, const Expr& b, bool lower, bool unit) {
  return solution("solve_triangular", {.routine = Routine::solve_triangular, .triangle = {lower, unit}}, t, b);
}

Expr solve(const Expr& a, const Expr& b) { return solution("solve", {Routine::solve}, a, b); }

Expr inv(const Expr& a) {
  require_square("inv", a);
  return solution("inv", {Routine::solve}, a, eye(width_of(a), std::nullopt, 0, solved_type(a)));
}

Expr adjugate(const Expr& a) { return of_square("adjugate", Routine::adjugate, a).front(); }

Expr det(const Expr& a) {
  const Expr value = of_square("det", Routine::det, a).front();
  return width_of(a) == 0 ? for_each_matrix("det", a, true, value.dtype()) : value;
}

std::pair<Expr, Expr> slogdet(const Expr& a) {
  const std::vector<Expr> parts = of_square("slogdet", Routine::slogdet, a);
  if (width_of(a) != 0) return {parts[0], parts[1]};
  return {for_each_matrix("slogdet", a, true, parts[0].dtype()),
          for_each_matrix("slogdet", a, false, parts[1].dtype())};
}

Expr posdef(const Expr& a) {
  require_square("posdef", a);
  const Expr lower = computable(a);
  const Expr whole = define("posdef", a.extents(), [&](const Indices& i) {
    Indices mirror = i;
    const ir::Index& row = i[i.size() - 2];
    std::swap(mirror[i.size() - 2], mirror.back());
    if (!ir::is_complex(a.dtype())) return ir::select(ir::at_most(i.back(), row), at(lower, i), at(lower, mirror));
    const ir::Scalar on_diagonal = ir::cast(ir::unary(ir::Op::real, at(lower, i)), a.dtype());
    return ir::select(ir::at_most(i.back(), row), ir::select(ir::at_most(row, i.back()), on_diagonal, at(lower, i)),
                      ir::unary(ir::Op::conj, at(lower, mirror)));
  });
  return rounded(call_routine("posdef", {Routine::posdef}, {whole}).front(), a.dtype());
}

std::pair<Expr, Expr> qr(const Expr& a, QrMode mode) {
  require_rank_at_least("qr", a, 2);
  const Expr given = computable(a);
  const bool is_wide = height_of(a) < width_of(a);
  const std::vector<Expr> factors =
      call_routine("qr", {Routine::qr}, {is_wide ? columns_of(given, {0, height_of(a)}) : given});
  Expr q = factors[0];
  Expr r = factors[1];
  if (is_wide) {
    const Expr rest = columns_of(given, {height_of(a)});
    r = triu(nan_unless_finite(concat({r, matmul(q.mH(), rest)}, -1), 2, rest));
    q = nan_unless_finite(q, 2, rest);
  }
  if (!is_wide && mode == QrMode::complete) {
    std::vector<std::pair<Size, Size>> widths(a.rank(), {0, 0});
    widths[a.rank() - 2].second = height_of(a) - width_of(a);
    q = completed("qr", q);
    r = pad(r, widths);
  }
  return {rounded(q, a.dtype()), rounded(r, a.dtype())};
}

std::pair<Expr, Expr> eigh(const Expr& a, bool lower) {
  require_square("eigh", a);
  const std::vector<Expr> parts = of_square("eigh", Routine::eigh, lower ? a : a.mH());
  return {parts[0], parts[1]};
}

Expr eigvalsh(const Expr& a, bool lower) {
  require_square("eigvalsh", a);
  return eigh(a, lower).first;
}

std::tuple<Expr, Expr, Expr> svd(const Expr& a, bool full_matrices) {
  require_rank_at_least("svd", a, 2);
  const bool is_wide = height_of(a) < width_of(a);
  std::vector<Expr> parts = call_routine("svd", {Routine::svd}, {computable(is_wide ? a.mH() : a)});
  if (full_matrices) parts[0] = completed("svd", parts[0]);
  if (is_wide) std::swap(parts[0], parts[2]);
  return {rounded(parts[0], a.dtype()), rounded(parts[1], a.dtype()), rounded(parts[2].mH(), a.dtype())};
}

Expr svdvals(const Expr& a) {
  require_rank_at_least("svdvals", a, 2);
  return std::get<1>(svd(a, false));
}

Expr matrix_power(const Expr& a, std::int64_t n) {
  require_square("matrix_power", a);
  if (n == 0) return broadcast_to(eye_like(a), a.extents());
  if (n == 1) return unchanged(a);
  if (n == -1) return inv(a);
  const Expr root = matrix_power(a, n / 2);
  return n % 2 == 0 ? matmul(root, root) : matmul(matmul(root, root), matrix_power(a, n % 2));
}

Expr pinv(const Expr& a, const std::optional<Expr>& rtol) {
  require_rank_at_least("pinv", a, 2);
  const auto [u, values, vh] = svd(computable(a), false);
  const Expr inverses = where(are_significant(values, a, rtol), 1 / values, 0);
  return rounded(matmul(vh.mH() * as_rows(inverses), u.mH()), a.dtype());
}

Expr matrix_rank(const Expr& a, const std::optional<Expr>& rtol) {
  require_rank_at_least("matrix_rank", a, 2);
  return sum(are_significant(svdvals(computable(a)), a, rtol), -1);
}

}  // namespace tensorc
