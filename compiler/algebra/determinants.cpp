#include "compiler/algebra/determinants.hpp"

#include "compiler/algebra/evaluate.hpp"
#include "compiler/algebra/identities.hpp"
#include "compiler/algebra/operators.hpp"
#include "compiler/algebra/read.hpp"
#include "compiler/cost/solver_route.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/call.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::compiler::algebra {
namespace {

Expr sign_of_product(const Expr& pivots) { return prod(sign(pivots), -1); }
Expr logarithm_of_product(const Expr& pivots) { return sum(log(abs(pivots)), -1); }

/// Two numbers with the product of the pivots. Each is in range, even where some of the pivots together are not.
std::pair<Expr, Expr> factors_of_product(const Expr& pivots) {
  const Expr direct = prod(pivots, -1);
  const double least = ir::real_type(pivots.dtype()) == DType::f32 ? 0x1p-100 : 0x1p-1000;
  const Expr is_in_range = (prod(minimum(abs(pivots), 1), -1) > least) & (abs(direct) < INFINITY);
  const Expr root = exp(logarithm_of_product(pivots) / 2);
  return {where(is_in_range, direct, sign_of_product(pivots) * root), where(is_in_range, 1, root)};
}

/// With pivots of 0, the adjugate of U has rank 1: it is a column of the inverse, at the first of them, times a row, at
/// the last. Those two pivots may be anything, so they are 1. Any between them are moved by less than rounding.
Expr adjugate_of(const Matrix& matrix, Context& context) {
  const std::vector<Expr> lu = kernels::call_routine("lu", {ir::Routine::lu}, {matrix.expr()});
  const Expr d = diagonal(lu[0]);
  const Expr place = kernels::define(
      "place", {matrix.rows()}, [](const kernels::Indices& i) { return ir::cast(ir::index_value(i[0]), DType::i32); });
  const Expr is_first = place == min(where(d == 0, place, INT32_MAX), -1, true);
  const Expr is_last = place == max(where(d == 0, place, -1), -1, true);
  const Expr largest = max(abs(triu(lu[0])), -2);
  const Expr small = ir::unit_roundoff(d.dtype()) * where(largest == 0, 1, largest);
  const Expr moved = where(d == 0, astype(where(is_first | is_last, 1, small), d.dtype()), d);
  const Expr inverse =
      elements_of(triangular_inverse(Matrix(triu(lu[0], 1) + diag_embed(moved)), {false, false}), d.dtype());
  const Expr column = sum(where(kernels::as_rows(is_first), inverse, 0), -1, true);
  const Expr row = sum(where(kernels::as_columns(is_last), inverse, 0), -2, true);
  const Expr corner = sum(where(kernels::as_columns(is_first) & kernels::as_rows(is_last), inverse, 0), {-2, -1}, true);
  const auto [first, second] = factors_of_product(moved);
  const Expr unscaled = where(kernels::as_matrices(any(d == 0, -1)), corner * column * row, inverse);
  const Matrix upper(triu(unscaled * kernels::as_matrices(lu[2] * first)));
  return evaluate(
      {{stored_factor(upper, context), triangular_inverse(Matrix(lu[0]), {true, true}), permutation(lu[1], matrix)},
       {kernels::as_matrices(second)}},
      matrix, context);
}

/// The determinant times the inverse, which may have structure. It fails for a singular matrix.
Expr scaled_inverse(const Inverse& inverse, const Matrix& matrix, Context& context) {
  const auto [first, second] = factors_of_product(inverse.pivots());
  const Expr elements = evaluate(inverse.chain, matrix, context);
  return context.remark(
      elements * kernels::as_matrices(first) * kernels::as_matrices(second),
      "An adjugate is the determinant times the inverse. If the matrix is singular, the call starts again with LU.",
      inverse.pivots() == 0);
}

}  // namespace

Expr determinant_for(const ir::Definition& call, const Matrix& matrix, Context& context) {
  const Inverse& inverse = inverse_of(matrix, context);
  if (call.calls(ir::Routine::adjugate)) {
    const bool is_tried =
        inverse.method != Inverse::Method::lu && context.may_speculate() && likely(matrix.rows() > most_small_rows);
    return is_tried ? scaled_inverse(inverse, matrix, context) : adjugate_of(matrix, context);
  }
  const Expr pivots = inverse.pivots();
  if (call.calls(ir::Routine::slogdet))
    return call.component() == 0 ? sign_of_product(pivots) : logarithm_of_product(pivots);
  const auto [first, second] = factors_of_product(pivots);
  return first * second;
}

}  // namespace tensorc::compiler::algebra
