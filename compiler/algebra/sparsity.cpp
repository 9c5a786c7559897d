#include "compiler/algebra/sparsity.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler::algebra {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::Zone;

/// Tensors further back than this count as dense.
constexpr int deepest_tensor = 24;
/// A longer condition gives way to its zone.
constexpr std::size_t most_condition_nodes = 96;

bool never_holds(const Scalar& condition, const Sizes& extents) {
  return ir::cases_where(condition, true, ir::Facts(Zone(extents))).empty();
}

}  // namespace

// A NaN that meets a zero in elementwise arithmetic stays NaN. So only a factor of fewer variables, whose NaN shows
// elsewhere too, leaves the zeros of the other as they are.
Scalar Sparsity::of(const Scalar& value, const Sizes& domain, int depth) {
  ir::NodeMap<Scalar, Scalar> found;
  for (const Scalar& node : ir::nodes_of(value)) {
    const auto operand = [&](int n) { return found.at(node.operand(n)); };
    const auto is_thin = [&](int n) { return node.operand(n).variables() != node.variables(); };
    Scalar condition = truth(!is_constant(node, 0));
    switch (node.op()) {
      case Op::load: condition = ir::substitute(of(node.tensor(), depth + 1), node.subscripts()); break;
      case Op::select:
        condition = disjoin(conjoin(implied_on_indices(node.operand(0), true), operand(1)),
                            conjoin(implied_on_indices(node.operand(0), false), operand(2)));
        break;
      case Op::add:
      case Op::sub: condition = disjoin(operand(0), operand(1)); break;
      case Op::mul:
        condition = is_thin(0) ? operand(1) : is_thin(1) ? operand(0) : disjoin(operand(0), operand(1));
        if (is_thin(0) && is_thin(1)) condition = conjoin(operand(0), operand(1));
        break;
      case Op::div: condition = is_thin(1) ? operand(0) : condition; break;
      case Op::neg:
      case Op::conj:
      case Op::real:
      case Op::cast: condition = operand(0); break;
      default: condition = node.dtype() == DType::boolean ? implied_on_indices(node, true) : condition;
    }
    found.emplace(node, condition);
  }
  Scalar condition = simplify(found.at(value), ir::Facts(Zone(domain)));
  if (ir::nodes_of(condition).size() <= most_condition_nodes) return condition;
  return lies_in(zone_of(condition, domain), ir::axes_of(domain));
}

Scalar Sparsity::of(const Definition& tensor, int depth) {
  if (const auto known = known_.find(tensor); known != known_.end()) return known->second;
  if (depth > deepest_tensor || tensor.rank() < 2) return truth(true);
  Scalar condition = truth(true);
  if (tensor.kind() == Definition::Kind::map) {
    condition = of(tensor.body(), tensor.shape(), depth);
  } else if (tensor.is_call()) {
    condition = of_call(tensor, depth);
  } else if (const std::optional<Contraction> sum = as_contraction(tensor)) {
    for (const Scalar& factor : sum->factors) condition = conjoin(condition, of(factor, sum->extents, depth));
    const Zone terms = intersect(sum->zone(), zone_of(condition, sum->extents));
    condition = lies_in(results_of(tensor, terms), ir::axes_of(tensor.shape()));
  }
  return known_.insert_or_assign(tensor, condition).first->second;
}

Scalar Sparsity::of_call(const Definition& call, int depth) {
  using enum ir::Routine;
  if (call.rank() != std::ssize(call.domain())) return truth(true);
  const std::vector<Index> axes = ir::axes_of(call.shape());
  const int row = call.rank() - 2;
  const Index offset = axes[row] - axes.back();
  if (call.calls(qr) && call.component() == 1) return ir::inequality(-offset);
  if (!call.calls(posdef) && !call.calls(cholesky) && !call.calls(solve) && !call.calls(solve_triangular))
    return truth(true);
  const std::vector<Definition> given = arguments_of(call);
  if (call.calls(posdef)) return of(given[0], depth);
  const auto offsets_in = [&](const Definition& matrix) {
    const Zone zone = zone_of(of(matrix, depth), matrix.shape());
    return zone.empty() ? ir::Interval{0, 0} : zone.difference(row, row + 1);
  };
  const ir::Interval matrix = offsets_in(given[0]);
  if (call.calls(cholesky)) return conjoin(ir::inequality(offset), ir::at_most(offset, max_of(matrix.hi, 0)));
  // The inverse of a triangle is one too.
  const ir::Interval right_side = offsets_in(given[1]);
  return conjoin(surely(matrix.lo >= 0) ? ir::at_most(right_side.lo, offset) : truth(true),
                 surely(matrix.hi <= 0) ? ir::at_most(offset, right_side.hi) : truth(true));
}

double Sparsity::density_of(const Matrix& matrix) {
  const Scalar condition = where_nonzero(matrix);
  if (is_true(condition)) return 1;
  const Zone zone = zone_of(condition, matrix.shape());
  return zone.empty() ? 0 : std::min(zone.volume() / points_in(matrix.shape()), 1.0);
}

bool Sparsity::is_zero(const Matrix& matrix) { return never_holds(where_nonzero(matrix), matrix.shape()); }

Band Sparsity::band_of(const Matrix& matrix) {
  const Zone zone = zone_of(where_nonzero(matrix), matrix.shape());
  if (zone.empty()) return {0, 0};
  const ir::Interval offsets = zone.difference(matrix.row_variable(), matrix.row_variable() + 1);
  return {max_of(offsets.hi, 0), max_of(-offsets.lo, 0)};
}

bool Sparsity::is_identity(const Matrix& matrix) {
  return matrix.element().depth() == 0 && matrix.rows() == matrix.columns() && band_of(matrix).width() == 1 &&
         is_constant(kernels::to_definition(matrix.diagonal()).body(), 1);
}

bool Sparsity::has_zero_on_diagonal(const Matrix& matrix) {
  const Scalar is_set = matrix.moved(where_nonzero(matrix), {matrix.row(), matrix.row()});
  return !never_holds(negate(simplify(is_set, ir::Facts(Zone(matrix.shape())))), matrix.shape());
}

std::optional<std::int64_t> Sparsity::split_of(const Matrix& matrix) {
  const Scalar condition = where_nonzero(matrix);
  const std::int64_t n = matrix.rows();
  std::set<std::int64_t> edges;
  for (const ir::Facts& part : ir::cases_where(condition, true, ir::Facts(Zone(matrix.shape())))) {
    for (const int axis : {matrix.row_variable(), matrix.row_variable() + 1})
      edges.insert({part.zone().range(axis).lo, part.zone().range(axis).hi + 1});
  }
  std::erase_if(edges, [&](std::int64_t edge) {
    const auto is_clear = [&](const Index& later, const Index& earlier) {
      return never_holds(conjoin(condition, conjoin(ir::at_most(edge, later), ir::at_most(earlier, edge - 1))),
                         matrix.shape());
    };
    return edge <= 0 || edge >= n ||
           !(is_clear(matrix.row(), matrix.column()) || is_clear(matrix.column(), matrix.row()));
  });
  if (edges.empty()) return std::nullopt;
  return std::ranges::min(edges, {}, [&](std::int64_t edge) { return std::abs(2 * edge - n); });
}

std::optional<std::int64_t> Sparsity::block_order_of(const Matrix& matrix) {
  const Band band = band_of(matrix);
  const std::int64_t order = std::max(band.below, band.above) + 1;
  const std::int64_t n = matrix.rows();
  if (order == 1 || order == n || n % order != 0) return std::nullopt;
  Sizes extents = matrix.batch();
  extents.insert(extents.end(), {n / order, n / order, order, order});
  const std::vector<Index> axes = ir::axes_of(extents);
  const auto digits = std::span(axes).last(4);
  const Scalar inside =
      matrix.moved(where_nonzero(matrix), {digits[0] * order + digits[2], digits[1] * order + digits[3]});
  const bool are_apart = never_holds(conjoin(inside, ir::at_most(digits[0] + 1, digits[1])), extents) &&
                         never_holds(conjoin(inside, ir::at_most(digits[1] + 1, digits[0])), extents);
  return are_apart ? std::optional(order) : std::nullopt;
}

}  // namespace tensorc::compiler::algebra
