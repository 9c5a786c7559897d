#include "compiler/algebra/woodbury.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "compiler/algebra/evaluate.hpp"
#include "compiler/algebra/operators.hpp"
#include "compiler/cost/solver_route.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/call.hpp"

namespace tensorc::compiler::algebra {
namespace {

/// In roundings of a row's typical term, the largest residual that LU leaves is about 0.6 times the root of the order.
/// These are the multiples of that root which a refined solve may have, and one that has not been refined.
constexpr double refined_limit = 2;
constexpr double rough_limit = 4;
/// What a solve takes with its refinement and its check.
constexpr double solve_steps = 24;

Expr squares_of(const Expr& a) { return real(a * conj(a)); }

/// `base + u @ v`, with the inverses of the base and of the small matrix.
struct LowRankUpdate {
  Expr base;
  Expr u;
  Expr v;
  Chain base_inverse;
  Chain small_inverse;

  LowRankUpdate adjoint() const { return {base.mH(), v.mH(), u.mH(), base_inverse.adjoint(), small_inverse.adjoint()}; }

  Expr solve(const Expr& b) const {
    const Expr along = applied(small_inverse, matmul(v, applied(base_inverse, b)));
    return applied(base_inverse, b - matmul(u, along));
  }

  /// The solution for `u` itself, in which nothing cancels.
  Expr solve_for_u() const { return matmul(applied(base_inverse, u), applied(small_inverse, kernels::eye_like(u))); }

  Expr residual(const Expr& x, const Expr& b) const { return b - matmul(base, x) - matmul(u, matmul(v, x)); }

  /// Rounding errors add up as the root of the sum of their squares. A NaN, or a square out of range, fails.
  Expr is_inaccurate(const Expr& x, const Expr& b, double multiple) const {
    const Expr sizes = squares_of(x);
    const Expr terms =
        squares_of(b) + matmul(squares_of(base), sizes) + matmul(squares_of(u), matmul(squares_of(v), sizes));
    const Expr limit =
        multiple * std::sqrt(estimate(base.extents().back())) * ir::unit_roundoff(x.dtype()) * sqrt(terms);
    return ~((abs(residual(x, b)) <= limit) & (limit < INFINITY));
  }
};

/// Numbers from 1 to 2 with signs, in no order that data is likely to have.
Expr probe_for(const Matrix& matrix) {
  const Expr counts = kernels::define("probe", {matrix.rows(), 1}, [](const kernels::Indices& i) {
    return ir::cast(ir::index_value(i[0]), DType::u32);
  });
  const Expr spread = counts * counts * 2654435761U + counts * 40503U + 0x9e3779b9U;
  const Expr centred = astype(spread, ir::real_type(matrix.dtype())) * 0x1p-31 - 1;
  return astype(centred + where(centred < 0, -1, 1), matrix.dtype());
}

/// Where a product is thinnest.
std::size_t waist_of(const Chain& term) {
  const auto thinnest = std::ranges::min_element(term.factors.begin() + 1, term.factors.end(), {},
                                                 [](const Factor& factor) { return typical(factor.rows()); });
  return thinnest - term.factors.begin();
}

}  // namespace

std::optional<Inverse> by_woodbury(const Subject& a, Context& context) {
  const Size n = a.matrix.rows();
  if (!context.may_speculate() || likely(n <= most_small_rows) || a.structure.factors.size() != 1 ||
      !a.structure.scales.empty())
    return std::nullopt;
  std::vector<Chain> updates;
  std::optional<Expr> base;
  Size rank = 0;
  for (const Chain& term : a.structure.factors[0].terms) {
    if (term.factors.size() > 1 && likely(term.factors[waist_of(term)].rows() < n)) {
      rank += updates.emplace_back(term).factors[waist_of(term)].rows();
    } else if (std::ranges::any_of(term.factors, [](const Factor& factor) { return factor.density > 0.25; })) {
      return std::nullopt;
    } else {
      const Expr part = evaluate(term, a.matrix, context);
      base = base ? *base + part : part;
    }
  }
  if (!base || updates.empty() || likely(2 * rank > n)) return std::nullopt;

  std::vector<Expr> lefts;
  std::vector<Expr> rights;
  for (const Chain& term : updates) {
    const auto waist = term.factors.begin() + static_cast<std::ptrdiff_t>(waist_of(term));
    lefts.push_back(evaluate({{term.factors.begin(), waist}, term.scales}, a.matrix, context));
    rights.push_back(evaluate(Chain{{waist, term.factors.end()}}.adjoint(), a.matrix, context));
  }
  const Expr u = joined(lefts, -1);
  const Expr v = joined(rights, -1).mH();
  const Inverse& of_base = inverse_of(Matrix(*base), context);
  const Expr reduced = applied(of_base.chain, u);
  Expr inner = matmul(v, reduced);
  const auto is_hermitian = [&](const Chain& term) {
    return term.factors.size() == 2 && definiteness_of(term, context) >= Definiteness::hermitian;
  };
  if (updates.size() == 1 && is_hermitian(updates[0]) && a.definiteness >= Definiteness::hermitian &&
      likely(rank > most_small_rows))
    inner = mirrored(inner);
  const Inverse& of_small = inverse_of(Matrix(kernels::eye_like(inner) + inner), context);
  const LowRankUpdate update{*base, u, v, of_base.chain, of_small.chain};

  const std::string note = fmt::format(
      "Woodbury's identity reduces {} to one of order {}, since it is a {} plus a product of that rank. If the check "
      "of its residual fails, the call starts again without it.",
      a.description(), rank, context.sparsity.band_of(Matrix(*base)).width() == 1 ? "diagonal" : "band");
  const auto probed = [=, &context](const Expr& result) {
    const Expr probe = probe_for(a.matrix);
    return context.remark(result, note, update.is_inaccurate(update.solve(probe), probe, rough_limit));
  };
  const auto apply = [=, &context](const Expr& b, bool is_adjoint) {
    const LowRankUpdate system = is_adjoint ? update.adjoint() : update;
    if (Matrix(b).digest() == Matrix(system.u).digest()) return probed(system.solve_for_u());
    const Expr rough = system.solve(b);
    const Expr x = rough + system.solve(system.residual(rough, b));
    return context.remark(x, note, system.is_inaccurate(x, b, refined_limit));
  };
  const auto elements = [=, &of_base, &context] {
    const Expr across = applied(update.base_inverse.adjoint(), v.mH()).mH();
    return probed(evaluate(of_base.chain, a.matrix, context) - matmul(update.solve_for_u(), across));
  };
  const auto pivots = [=, &of_base, &of_small] {
    const Expr small = of_small.pivots();
    std::vector<std::pair<Size, Size>> widths(small.rank(), {0, 0});
    widths.back().second = n - rank;
    return probed(of_base.pivots() * pad(small, widths, {{1, 1}}));
  };
  const double thin = estimate(n * rank);
  const double work = a.matrix.count() * thin;
  const Operator action{apply, 20 * thin, elements, 2 * thin * estimate(n)};
  return Inverse{{{Factor::of(action, "woodbury", a.matrix, a.definiteness >= Definiteness::hermitian)}},
                 pivots,
                 4 * of_base.seconds + 2 * of_small.seconds +
                     context.seconds_for(solve_steps, work * (2 * estimate(rank) + 40), 20 * work * size_of(u.dtype()),
                                         u.dtype())};
}

}  // namespace tensorc::compiler::algebra
