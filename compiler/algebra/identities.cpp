#include "compiler/algebra/identities.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ranges>

#include <fmt/core.h>

#include "compiler/algebra/evaluate.hpp"
#include "compiler/algebra/operators.hpp"
#include "compiler/algebra/read.hpp"
#include "compiler/algebra/woodbury.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/cost/solver_route.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/call.hpp"
#include "kernels/table.hpp"

namespace tensorc::compiler::algebra {
namespace {

using ir::Routine;
using Found = std::optional<Inverse>;

/// So large that anything else is chosen. If nothing else applies, the pass that routes calls says why it cannot run.
constexpr double cannot_run = 1e30;

double seconds_of(const Expr& call, const Context& context) {
  return seconds_for_call(kernels::to_definition(call), context.cost).value_or(cannot_run);
}

double solving_seconds(const Matrix& matrix, const Context& context) {
  const double elements = matrix.count() * estimate(matrix.rows() * matrix.rows());
  return context.seconds_for(1, elements, elements / 2 * size_of(matrix.dtype()), matrix.dtype());
}

double flops_per_column(const Chain& chain) {
  double flops = 0;
  for (const Factor& factor : chain.factors)
    flops += factor.action ? factor.action->flops_per_column : 2 * estimate(factor.rows() * factor.columns());
  return flops;
}

Expr applied(const Inverse& inverse, const Expr& b, bool is_adjoint) {
  return applied(is_adjoint ? inverse.chain.adjoint() : inverse.chain, b);
}

/// An inverse that is one operator.
Inverse as_inverse(const Subject& a, std::string_view name, Operator action, std::function<Expr()> pivots,
                   double seconds) {
  return {{{Factor::of(std::move(action), name, a.matrix, a.definiteness >= Definiteness::hermitian)}},
          std::move(pivots),
          seconds};
}

Found by_lu(const Subject& a, Context& context) {
  const std::vector<Expr> lu = kernels::call_routine("lu", {Routine::lu}, {a.matrix.expr()});
  const Matrix factors(context.remark(
      lu[0], fmt::format("LU factors {}, once for all of its solves and determinants.", a.description())));
  const Expr d = factors.diagonal();
  const auto pivots = [=] {
    const Expr is_first = eye(1, d.extents().back(), 0, DType::boolean)[0];
    return where(is_first, d * lu[2][{Ellipsis{}, NewAxis{}}], d);
  };
  const Chain chain{{triangular_inverse(factors, {false, false}), triangular_inverse(factors, {true, true}),
                     permutation(lu[1], a.matrix)},
                    {nan_if_singular(d)}};
  return Inverse{chain, pivots, seconds_of(lu[0], context) + 2 * solving_seconds(a.matrix, context),
                 Inverse::Method::lu};
}

// A pivot that is lost in rounding may pass for positive where LU finds a matrix singular.
Found by_cholesky(const Subject& a, Context& context) {
  const bool is_large = likely(a.matrix.rows() > most_small_rows);
  const bool is_tried = a.definiteness != Definiteness::promised && is_large && context.may_speculate() &&
                        !context.sparsity.has_zero_on_diagonal(a.matrix);
  const bool is_trusted = a.definiteness == Definiteness::promised ||
                          (a.definiteness == Definiteness::definite && is_large && !context.cost.target().has_lapack);
  if (a.definiteness == Definiteness::unknown || !(is_tried || is_trusted)) return std::nullopt;
  const Expr l = cholesky(a.matrix.expr());
  const Expr roots = Matrix(l).diagonal();
  const double noise = 8 * ir::unit_roundoff(l.dtype()) * std::sqrt(estimate(a.matrix.rows()));
  if (is_tried) {
    context.remark(l,
                   fmt::format("Cholesky factors {}, since it is symmetric. If it is not positive definite, the call "
                               "starts again with LU.",
                               a.description()),
                   ~(real(roots * roots) > noise * real(a.matrix.diagonal())));
  } else {
    context.remark(l, fmt::format("Cholesky factors {}, since it is positive definite.", a.description()));
  }
  const Factor half = triangular_inverse(Matrix(l), {});
  return Inverse{{{half.adjoint(), half}},
                 [=] { return roots * roots; },
                 0.5 * by_lu(a, context).value().seconds * (seconds_of(l, context) < cannot_run ? 1 : 2),
                 Inverse::Method::cholesky};
}

Found by_substitution(const Subject& a, Context& context) {
  if (a.band.below > 0 && a.band.above > 0) return std::nullopt;
  const bool is_diagonal = a.band.width() == 1;
  const Expr d = a.matrix.diagonal();
  const Expr scale =
      context.remark(nan_if_singular(d), fmt::format("There is no need to factor {}, since it is {}.", a.description(),
                                                     is_diagonal ? "diagonal" : "triangular"));
  const Factor factor = is_diagonal ? diagonal_inverse(a.matrix) : triangular_inverse(a.matrix, {a.band.above == 0});
  const auto pivots = [=] {
    const Expr whole = a.matrix.expr();
    return is_diagonal ? d : kernels::nan_unless_finite(d, 1, a.band.above == 0 ? tril(whole, -1) : triu(whole, 1));
  };
  return Inverse{{{factor}, {scale}}, pivots, is_diagonal ? 0 : solving_seconds(a.matrix, context)};
}

Found by_adjoint(const Subject& a, Context& context) {
  if (!is_unitary(a.matrix)) return std::nullopt;
  const Expr one =
      context.remark(kernels::as_matrices(astype(1, a.matrix.dtype())),
                     fmt::format("The inverse of {} is its adjoint, since it is unitary.", a.description()));
  return Inverse{{{stored_factor(a.matrix.adjoint(), context)}, {one}},
                 by_lu(a, context).value().pivots,
                 solving_seconds(a.matrix, context)};
}

Found by_band(const Subject& a, Context& context) {
  if (a.band.width() == 1 || 4 * a.band.width() > a.matrix.rows()) return std::nullopt;
  const bool exchanges = a.band.below > 0 && a.band.above > 0 && a.definiteness != Definiteness::promised;
  const std::string note =
      fmt::format("Only the {} diagonals of {} are factored, since it is a band.", a.band.width(), a.description());
  const auto solve = [=, &context](const Expr& b, bool is_adjoint, int result) {
    const Band band = is_adjoint ? Band{a.band.above, a.band.below} : a.band;
    return context.remark(solve_band(is_adjoint ? a.matrix.adjoint() : a.matrix, band, exchanges, b)[result], note);
  };
  const Expr none = zeros({a.matrix.rows(), 1}, a.matrix.dtype());
  const Operator action{[=](const Expr& b, bool is_adjoint) { return solve(b, is_adjoint, 0); },
                        2 * estimate(a.matrix.rows() * (a.band.width() + a.band.below))};
  return as_inverse(
      a, "band", action, [=] { return solve(none, false, 1); }, seconds_of(solve(none, false, 0), context));
}

Found by_equal_blocks(const Subject& a, Context& context) {
  const std::optional<std::int64_t> order = context.sparsity.block_order_of(a.matrix);
  if (!order) return std::nullopt;
  const Size n = a.matrix.rows();
  Sizes shape = a.matrix.batch();
  shape.insert(shape.end(), {n / *order, *order, *order});
  const std::vector<ir::Index> axes = ir::axes_of(shape);
  const auto digits = std::span(axes).last(3);
  const ir::Scalar element =
      a.matrix.moved(a.matrix.element(), {digits[0] * *order + digits[1], digits[0] * *order + digits[2]});
  const Inverse& blocks = inverse_of({shape, element}, context);
  const std::string note =
      fmt::format("The blocks of {} on the diagonal of {} are solved as a batch.", *order, a.description());
  const auto apply = [=, &blocks, &context](const Expr& b, bool is_adjoint) {
    const Size m = b.extents().back();
    const Expr x = applied(blocks, reshape(b, with_batch_of(b, {n / *order, *order, m})), is_adjoint);
    Sizes whole(x.extents().begin(), x.extents().end() - 3);
    whole.insert(whole.end(), {n, m});
    return context.remark(reshape(x, whole), note);
  };
  const auto pivots = [=, &blocks] {
    return reshape(broadcast_to(blocks.pivots(), {shape.begin(), shape.end() - 1}),
                   {a.matrix.shape().begin(), a.matrix.shape().end() - 1});
  };
  Inverse inverse = as_inverse(a, "equal blocks", {apply, estimate(n / *order) * flops_per_column(blocks.chain)},
                               pivots, blocks.seconds);
  inverse.chain.scales.push_back(nan_if_singular(pivots()));
  return inverse;
}

Found by_block_triangle(const Subject& a, Context& context) {
  const std::optional<std::int64_t> split =
      a.band.below > 0 && a.band.above > 0 ? context.sparsity.split_of(a.matrix) : std::nullopt;
  if (!split) return std::nullopt;
  // The block that needs no other comes first.
  std::array<ir::Interval, 2> parts{{{0, *split - 1}, {*split, a.matrix.rows() - 1}}};
  const bool is_lower = context.sparsity.is_zero(a.matrix.block(parts[0], parts[1]));
  if (!is_lower) std::swap(parts[0], parts[1]);
  const std::array inverses{&inverse_of(a.matrix.block(parts[0], parts[0]), context),
                            &inverse_of(a.matrix.block(parts[1], parts[1]), context)};
  const Matrix link = a.matrix.block(parts[1], parts[0]);
  const bool is_linked = !context.sparsity.is_zero(link);
  const std::string note =
      fmt::format("Two blocks are solved in turn, since {} has zeros beside them.", a.description());
  const auto apply = [=, &context](const Expr& b, bool is_adjoint) {
    const auto rows = [&](int n) { return b[{Ellipsis{}, Slice{parts.at(n).lo, parts.at(n).hi + 1}, Slice{}}]; };
    const int first = is_adjoint ? 1 : 0;
    const Expr early = applied(*inverses.at(first), rows(first), is_adjoint);
    const Expr rest =
        is_linked ? rows(1 - first) - matmul((is_adjoint ? link.adjoint() : link).expr(), early) : rows(1 - first);
    const Expr late = applied(*inverses.at(1 - first), rest, is_adjoint);
    return context.remark(joined(is_lower != is_adjoint ? std::vector{early, late} : std::vector{late, early}, -2),
                          note);
  };
  const auto pivots = [=] {
    const Expr both = joined({kernels::as_columns(inverses[0]->pivots()), kernels::as_columns(inverses[1]->pivots())},
                             -2)[{Ellipsis{}, 0}];
    return is_linked ? kernels::nan_unless_finite(both, 1, link.expr()) : both;
  };
  const double flops = flops_per_column(inverses[0]->chain) + flops_per_column(inverses[1]->chain) +
                       (is_linked ? 2 * estimate(link.rows() * link.columns()) : 0);
  Inverse inverse = as_inverse(a, "two blocks", {apply, flops}, pivots,
                               inverses[0]->seconds + inverses[1]->seconds + solving_seconds(a.matrix, context));
  inverse.chain.scales.push_back(nan_if_singular(pivots()));
  return inverse;
}

Found by_kronecker(const Subject& a, Context& context) {
  const auto parts = kronecker_factors(a.matrix);
  if (!parts || parts->first.rows() != parts->first.columns()) return std::nullopt;
  const Inverse& first = inverse_of(parts->first, context);
  const Inverse& second = inverse_of(parts->second, context);
  const std::string note =
      fmt::format("Only the two factors of {} are inverted, since it is their Kronecker product.", a.description());
  const auto apply = [=, &first, &second, &context](const Expr& b, bool is_adjoint) {
    const auto by = [&](const Inverse& inverse) -> Map {
      return [&](const Expr& x) { return applied(inverse, x, is_adjoint); };
    };
    return context.remark(kronecker_times(by(first), by(second), parts->second.rows(), b), note);
  };
  const auto pivots = [=, &first, &second, &context] {
    const Expr table = kernels::as_columns(first.pivots()) * kernels::as_rows(second.pivots());
    return context.remark(reshape(table, with_batch_of(table, {a.matrix.rows()})), note);
  };
  const double flops = estimate(parts->second.rows()) * flops_per_column(first.chain) +
                       estimate(parts->first.rows()) * flops_per_column(second.chain);
  const auto elements = [=, &first, &second, &context] {
    const auto spread = [&](const Inverse& inverse, const Matrix& part, bool is_outer) {
      const Expr small = evaluate(inverse.chain, part, context);
      return kernels::define("kron", with_batch_of(small, {a.matrix.rows(), a.matrix.rows()}), [&](kernels::Indices i) {
        for (ir::Index& each : std::span(i).last(2))
          each = is_outer ? floor_div(each, parts->second.rows()) : floor_mod(each, parts->second.rows());
        return kernels::at(small, i);
      });
    };
    return context.remark(spread(first, parts->first, true) * spread(second, parts->second, false), note);
  };
  return as_inverse(a, "kronecker", {apply, flops, elements, estimate(a.matrix.rows() * a.matrix.rows())}, pivots,
                    first.seconds + second.seconds + 2 * context.cost.launch());
}

/// As for `L @ L.mH`, `Q @ R` and `(V * w) @ V.mH`, and for a multiple of a matrix that has an identity of its own.
Found by_factors(const Subject& a, Context& context) {
  const Chain& product = a.structure;
  const auto is_square = [&](const Factor& factor) {
    return factor.matrix && surely(factor.rows() == factor.columns());
  };
  if (product.factors.size() + product.scales.size() < 2 || !std::ranges::all_of(product.factors, is_square))
    return std::nullopt;
  Inverse inverse{{}, {}, 0};
  std::vector<const Inverse*> parts;
  for (const Factor& factor : std::views::reverse(product.factors)) {
    inverse.chain.append(parts.emplace_back(&inverse_of(*factor.matrix, context))->chain);
    inverse.seconds += parts.back()->seconds;
  }
  Expr scale = kernels::as_matrices(astype(1, a.matrix.dtype()));
  for (const Expr& each : product.scales) scale = scale * each;
  const Expr reciprocal = where(scale == 0, std::numeric_limits<double>::quiet_NaN(), 1 / scale);
  inverse.chain.scales.push_back(
      context.remark(reciprocal, fmt::format("The factors of {} are inverted one by one.", a.description())));
  inverse.pivots = [=] {
    Expr pivots = broadcast_to(scale[{Ellipsis{}, 0}], with_batch_of(scale, {a.matrix.rows()}));
    for (const Inverse* part : parts) pivots = pivots * part->pivots();
    return pivots;
  };
  return inverse;
}

/// Where two are as fast, the first is taken. `strict` has only the last two.
constexpr std::array<Found (*)(const Subject&, Context&), 10> identities{
    by_substitution, by_adjoint,        by_factors,  by_kronecker, by_equal_blocks,
    by_band,         by_block_triangle, by_woodbury, by_cholesky,  by_lu};

Inverse cheapest_inverse(const Matrix& matrix, Context& context, bool is_whole) {
  Subject subject{matrix, structure_of(matrix, context), context.sparsity.band_of(matrix), Definiteness::unknown};
  subject.definiteness = definiteness_of(subject.structure, context);
  Found best;
  for (const auto identity :
       std::span(identities).last(is_whole || context.cost.options().strict ? 2 : identities.size())) {
    Found found = identity(subject, context);
    if (found && (!best || found->seconds < best->seconds)) best = std::move(found);
  }
  return best.value();
}

}  // namespace

std::string Subject::description() const {
  const ir::Scalar& element = matrix.element();
  const std::vector<ir::Definition> read = ir::tensors_in(element);
  const bool is_named = read.size() == 1 && read[0].shape() == matrix.shape() && read[0].name() != "matrix" &&
                        kernels::is_named_by_user(read[0]);
  return is_named ? read[0].name() : fmt::format("a matrix of order {}", matrix.rows());
}

const Inverse& inverse_of(const Matrix& given, Context& context, bool is_whole) {
  const Matrix matrix = stored_factor(given, context).matrix.value();
  if (const auto known = context.inverses.find(matrix.digest()); known != context.inverses.end()) return known->second;
  const auto other = context.inverses.find(matrix.adjoint().digest());
  if (other == context.inverses.end())
    return context.inverses.emplace(matrix.digest(), cheapest_inverse(matrix, context, is_whole)).first->second;
  const Inverse& adjoint = other->second;
  return context.inverses
      .emplace(matrix.digest(), Inverse{adjoint.chain.adjoint(), [&] { return conj(adjoint.pivots()); },
                                        adjoint.seconds, adjoint.method})
      .first->second;
}

Chain inverse_chain(const Matrix& matrix, const ir::Call& call, Context& context) {
  if (call.routine == Routine::solve) {
    const Inverse& inverse = inverse_of(matrix, context);
    Chain chain = inverse.chain;
    chain.inverses.push_back(&inverse);
    return chain;
  }
  const ir::Scalar one = ir::constant(true, matrix.dtype());
  const Matrix whole = call.triangle.unit
                           ? matrix.with(ir::select(ir::same(matrix.row(), matrix.column()), one, matrix.element()))
                           : matrix;
  const Subject subject{whole, {}, context.sparsity.band_of(whole), Definiteness::unknown};
  if (subject.band.width() == 1) return {{diagonal_inverse(whole)}};
  const Found banded = by_band(subject, context);
  return banded && banded->seconds < solving_seconds(matrix, context)
             ? banded->chain
             : Chain{{triangular_inverse(matrix, call.triangle)}};
}

std::optional<Expr> band_cholesky(const Matrix& lower, Context& context) {
  const Band band{context.sparsity.band_of(lower).below, 0};
  if (4 * band.width() > lower.rows()) return std::nullopt;
  const Expr factor = kernels::call_routine("cholesky", {.routine = Routine::band_cholesky, .below = band.below},
                                            {band_storage(lower, band)})
                          .front();
  if (seconds_of(factor, context) >= seconds_of(cholesky(lower.expr()), context)) return std::nullopt;
  context.remark(factor, fmt::format("Only the {} diagonals of a matrix of order {} are factored, since it is a band.",
                                     band.width(), lower.rows()));
  const Expr dense =
      kernels::define("cholesky", with_batch_of(factor, {lower.rows(), lower.rows()}), [&](kernels::Indices i) {
        const ir::Index offset = i[i.size() - 2] - i.back();
        i.back() = band.below - offset;
        return masked(conjoin(ir::inequality(offset), ir::at_most(offset, band.below)), kernels::at(factor, i));
      });
  const Expr has_failed = kernels::as_matrices(isnan(factor[{Ellipsis{}, 0, band.below}]));
  return tril(dense * where(has_failed, kernels::as_matrices(factor[{Ellipsis{}, 0, band.below}]), 1));
}

}  // namespace tensorc::compiler::algebra
