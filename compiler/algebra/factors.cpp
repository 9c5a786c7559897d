#include "compiler/algebra/factors.hpp"

#include "compiler/algebra/evaluate.hpp"
#include "compiler/algebra/identities.hpp"
#include "compiler/algebra/operators.hpp"
#include "compiler/algebra/read.hpp"
#include "compiler/analyze/contraction.hpp"
#include "kernels/build.hpp"
#include "kernels/call.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::compiler::algebra {
namespace {

/// With D its diagonal, `L @ L.mH` is `(L @ inv(D)) @ (D @ L.mH)`.
Expr triangles_from_cholesky(const Expr& l) {
  const Expr d = real(Matrix(l).diagonal());
  const Expr columns = l * kernels::as_rows(1 / d);
  const Expr rows = l.mH() * kernels::as_columns(d);
  return kernels::define("lu", l.extents(), [&](const kernels::Indices& i) {
    return ir::select(ir::at_most(i[i.size() - 2], i.back()), kernels::at(rows, i), kernels::at(columns, i));
  });
}

Expr rows_in_order(const Size& n) {
  return kernels::define("order", {n},
                         [](const kernels::Indices& i) { return ir::cast(ir::index_value(i[0]), DType::i32); });
}

Chain triangles_inverse(const LuFactors& factors) {
  const Matrix both(factors.triangles);
  return {{triangular_inverse(both, {false, false}), triangular_inverse(both, {true, true})},
          {nan_if_singular(both.diagonal())}};
}

}  // namespace

LuFactors any_lu(const Expr& matrix) {
  const std::vector<Expr> lu = kernels::call_routine("lu", {.routine = ir::Routine::lu, .pivots = false}, {matrix});
  return {lu[0], lu[1]};
}

bool is_any_lu(const ir::Definition& tensor) { return tensor.calls(ir::Routine::lu) && !tensor.call().pivots; }

Expr any_lu_for(const ir::Definition& call, const Matrix& matrix, Context& context) {
  const Expr a = stored_factor(matrix, context).matrix.value().expr();
  if (inverse_of(matrix, context).method != Inverse::Method::cholesky)
    return kernels::call_routine("lu", {ir::Routine::lu}, {a}).at(call.component());
  if (call.component() == 0) return triangles_from_cholesky(cholesky(a));
  return call.component() == 1 ? rows_in_order(matrix.rows()) : astype(1, call.dtype());
}

Expr solved_by(const LuFactors& factors, const Expr& b, bool is_adjoint) {
  Chain chain = triangles_inverse(factors);
  chain.factors.push_back(permutation(factors.order, Matrix(factors.triangles)));
  return applied(is_adjoint ? chain.adjoint() : chain, b);
}

Expr inverted_by(const LuFactors& factors) {
  const Expr exchanges = kernels::as_columns(factors.order) == rows_in_order(factors.order.extents().back());
  return applied(triangles_inverse(factors), astype(exchanges, factors.triangles.dtype()));
}

}  // namespace tensorc::compiler::algebra
