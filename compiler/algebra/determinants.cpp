#include "compiler/algebra/determinants.hpp"

#include "compiler/algebra/evaluate.hpp"
#include "compiler/algebra/identities.hpp"
#include "compiler/algebra/operators.hpp"
#include "ir/types.hpp"
#include "kernels/call.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::compiler::algebra {
namespace {

Expr sign_of_product(const Expr& pivots) { return prod(sign(pivots), -1); }
Expr logarithm_of_product(const Expr& pivots) { return sum(log(abs(pivots)), -1); }

/// Some of the factors may pass out of range together, though all of them do not.
Expr product_of(const Expr& pivots) {
  const Expr direct = prod(pivots, -1);
  const Expr size = abs(direct);
  const double least = ir::real_type(pivots.dtype()) == DType::f32 ? 0x1p-100 : 0x1p-1000;
  return where((size > least) & (size < INFINITY), direct, sign_of_product(pivots) * exp(logarithm_of_product(pivots)));
}

/// The adjugate is continuous, so a pivot of 0 may be moved by less than rounding has moved the others.
Expr adjugate_of(const Matrix& matrix, Context& context) {
  const std::vector<Expr> lu = kernels::call_routine("lu", {ir::Routine::lu}, {matrix.expr()});
  const Expr d = diagonal(lu[0]);
  const Expr largest = max(abs(lu[0]), {-2, -1})[{Ellipsis{}, NewAxis{}}];
  const Expr moved = where(d == 0, astype(ir::unit_roundoff(d.dtype()) * where(largest == 0, 1, largest), d.dtype()), d);
  const Matrix upper(triu(lu[0], 1) + diag_embed(moved));
  const Chain chain{{triangular_inverse(upper, {false, false}), triangular_inverse(Matrix(lu[0]), {true, true}), permutation(lu[1], matrix)},
                    {kernels::as_matrices(lu[2] * product_of(moved))}};
  return evaluate(chain, matrix, context);
}

}  // namespace

Expr determinant_for(const ir::Definition& call, const Matrix& matrix, Context& context) {
  if (call.calls(ir::Routine::adjugate)) return adjugate_of(matrix, context);
  const Expr pivots = inverse_of(matrix, context).pivots();
  if (call.calls(ir::Routine::det)) return product_of(pivots);
  return call.component() == 0 ? sign_of_product(pivots) : logarithm_of_product(pivots);
}

}  // namespace tensorc::compiler::algebra
