#include "kernels/derivative/routine_rules.hpp"

#include <complex>

#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/call.hpp"

namespace tensorc::kernels::derivative {
namespace {

using ir::Definition;
using Adjoints = std::vector<Expr>;

Expr operand(const Definition& call, int position = 0) { return to_expr(ir::argument_of(call, position)); }
Expr result(const Definition& call, int component = 0) { return to_expr(call.with_component(component)); }

/// `on_diagonal` there, and `elsewhere` off it.
Expr by_diagonal(const Expr& on_diagonal, const Expr& elsewhere) {
  return where(eye(elsewhere.extents().back(), std::nullopt, 0, DType::boolean), on_diagonal, elsewhere);
}

/// The lower triangle, with its diagonal halved.
Expr lower_half(const Expr& a) {
  return define("half", a.extents(), [&](const Indices& i) {
    const ir::Scalar element = at(a, i);
    const ir::Index& row = i[i.size() - 2];
    const ir::Scalar half = ir::binary(ir::Op::mul, ir::constant(0.5, a.dtype()), element);
    return ir::select(ir::at_most(i.back(), row), ir::select(ir::at_most(row, i.back()), half, element),
                      ir::zero(a.dtype()));
  });
}

/// The element at (i, j) is `a[i, j] / (values[j] - values[i])`, and the diagonal is 0.
Expr over_gaps(const Expr& a, const Expr& values) { return by_diagonal(0, a / (as_rows(values) - as_columns(values))); }

/// With P the lower half of `L.mH @ G`, the adjoint of the whole matrix is `inv(L.mH) @ P @ inv(L)`. Each element that
/// is read stands for its mirror image too.
Adjoints of_cholesky(const Definition& call, const Expr& g) {
  const Expr upper = tril(result(call)).mH();  // Where the factor is saved, nothing else shows its zeros.
  const Expr lower = lower_half(matmul(upper, tril(g)));
  return {lower_half(solve_triangular(upper, solve_triangular(upper, lower + lower.mH(), false).mH(), false))};
}

/// For `A @ X == B`, the adjoint of B is `inv(A.mH) @ G`, and that of A is minus the same, times `X.mH`.
Adjoints of_solve(const Definition& call, const Expr& g) {
  ir::Call adjoint = call.call();
  if (call.calls(ir::Routine::solve_triangular)) adjoint.triangle.lower = !adjoint.triangle.lower;
  const Expr of_right = call_routine(call.name(), adjoint, {operand(call).mH(), g}).front();
  return {-matmul(of_right, result(call).mH()), of_right};
}

Adjoints of_det(const Definition& call, const Expr& g) { return {as_matrices(g) * adjugate(operand(call)).mH()}; }

/// The sign of a complex determinant turns as the imaginary part of its logarithm grows.
Adjoints of_slogdet(const Definition& call, const Expr& g) {
  const Expr a = operand(call);
  if (call.component() == 1) return {as_matrices(g) * inv(a).mH()};
  if (!ir::is_complex(a.dtype())) return {zeros(a.extents(), a.dtype())};
  return {as_matrices(imag(g * conj(result(call))) * std::complex(0.0, 1.0)) * inv(a).mH()};
}

Adjoints of_adjugate(const Definition& call, const Expr& g) {
  const Expr y = result(call);
  return {solve(operand(call).mH(), sum(g * conj(y), {-2, -1}, true) * eye_like(y) - matmul(g, y.mH()))};
}

Adjoints of_qr(const Definition& call, const Expr& g) {
  const Expr q = result(call, 0);
  const Expr r = triu(result(call, 1));
  const Expr lower = lower_half(call.component() == 0 ? -matmul(g.mH(), q) : matmul(r, triu(g).mH()));
  const Expr within = matmul(q, lower + lower.mH());
  return {solve_triangular(r, (call.component() == 0 ? within + g : within).mH(), false).mH()};
}

Adjoints of_eigh(const Definition& call, const Expr& g) {
  const Expr v = result(call, 1);
  if (call.component() == 0) return {lower_half(matmul(v * as_rows(2 * g), v.mH()))};
  const Expr turn = over_gaps(matmul(v.mH(), g), result(call, 0));
  return {lower_half(matmul(matmul(v, turn + turn.mH()), v.mH()))};
}

/// The phase that a pair of singular vectors shares has no effect, so the left one answers for it.
Adjoints of_svd(const Definition& call, const Expr& g) {
  const Expr u = result(call, 0);
  const Expr s = result(call, 1);
  const Expr v = result(call, 2);
  if (call.component() == 1) return {matmul(u * as_rows(g), v.mH())};
  const Expr along = matmul(result(call, call.component()).mH(), g);
  const Expr skew = along - along.mH();
  const Expr turn = over_gaps(skew, s * s);
  if (call.component() == 2) return {matmul(matmul(u, as_columns(s) * turn), v.mH())};
  const Expr inner = by_diagonal(ir::is_complex(u.dtype()) ? skew / as_rows(2 * s) : Expr(0), turn * as_rows(s));
  if (u.extents() == v.extents()) return {matmul(matmul(u, inner), v.mH())};
  return {matmul(matmul(u, inner) + (g - matmul(u, along)) / as_rows(s), v.mH())};
}

}  // namespace

std::vector<Expr> operand_adjoints(const Definition& call, const Expr& cotangent) {
  using enum ir::Routine;
  switch (call.call().routine) {
    case cholesky: return of_cholesky(call, cotangent);
    case solve_triangular:
    case solve: return of_solve(call, cotangent);
    case qr: return of_qr(call, cotangent);
    case eigh: return of_eigh(call, cotangent);
    case svd: return of_svd(call, cotangent);
    case det: return of_det(call, cotangent);
    case slogdet: return of_slogdet(call, cotangent);
    case adjugate: return of_adjugate(call, cotangent);
    case posdef: return {cotangent};
    case lu:
    case argsort:
    case sort:
    case band_cholesky:
    case band_solve: break;
  }
  bug("'{}' is the compiler's own, and has no derivative", call.name());
}

}  // namespace tensorc::kernels::derivative
