#include "compiler/sparse/prepare.hpp"

#include <algorithm>
#include <bit>

#include "compiler/analyze/contraction.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/rewrite/arguments.hpp"
#include "compiler/rewrite/fuse.hpp"
#include "compiler/rewrite/order.hpp"
#include "compiler/rewrite/widen.hpp"
#include "compiler/sparse/box_kernel.hpp"
#include "compiler/sparse/cells.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Definition;
using ir::Index;
using ir::Scalar;

/// Thin reads are followed through this many definitions.
constexpr int deepest_narrowing = 8;
/// A kernel looks for each read in each of its boxes, so with more the time would grow as their square.
constexpr int most_reads = 32;

Definition narrow_reads(const Definition& definition, int depth);

/// P[i, i] becomes d[i], with d[i] = sum[k](A[i, k] * B[k, i]).
Scalar narrowed(const Scalar& load, const Shape& domain, int depth) {
  if (!keeps_boxes(load) || load.tensor().kind() == Definition::Kind::input) return load;
  const Definition& tensor = load.tensor();
  if (tensor.kind() != Definition::Kind::reduce && tensor.kind() != Definition::Kind::map) return load;
  const auto long_axes = std::ranges::count_if(tensor.shape(), [](std::int64_t extent) { return extent > 1; });
  if (std::popcount(load.variables()) >= long_axes) return load;

  const auto [shape, subscripts, renaming] = ChosenAxes(members_of(load.variables()), domain);
  std::vector<Index> point;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    point.push_back(load.subscripts()[axis].substitute(renaming));
    if (!ir::Interval{0, tensor.shape()[axis] - 1}.contains(point.back().bounds())) return load;
  }
  for (const Index& summed : ir::axes_of(tensor.reduced(), static_cast<int>(shape.size()))) point.push_back(summed);
  const Scalar body = ir::substitute(tensor.body(), point);
  const Definition thin = tensor.reduced().empty() ? Definition::map(tensor.name(), shape, body)
                                                   : tensor.with_domain(shape, tensor.reduced(), body);
  return ir::load(narrow_reads(simplify(thin), depth + 1), subscripts);
}

Definition narrow_reads(const Definition& definition, int depth) {
  if (depth == deepest_narrowing) return definition;
  const Shape domain = definition.domain();
  return definition.with_body(
      ir::rewrite(definition.body(), [&](const Scalar& node) { return narrowed(node, domain, depth); }));
}

Definition in_pairs(const Definition& definition, const CostModel& cost, Precisions& precisions) {
  if (definition.kind() != Definition::Kind::reduce) return definition;
  const std::optional<Contraction> contraction = as_contraction(definition);
  if (!contraction) return definition;
  const std::uint64_t all = definition.body().variables();
  const auto varies = [](const Scalar& factor) { return factor.variables() != 0; };
  const auto spans = [&](const Scalar& factor) { return factor.variables() == all; };
  if (std::ranges::count_if(contraction->factors, varies) <= 2 || std::ranges::any_of(contraction->factors, spans)) {
    return definition;
  }
  const std::vector<Definition> steps = order_products(*contraction, cost);
  for (const Definition& step : steps) {
    if (step.dtype() == DType::f16) precisions.emplace(step, Precision::ranged);
  }
  return steps.empty() ? definition : steps.back();
}

}  // namespace

ir::Program prepare(const ir::Program& program, const CostModel& cost) {
  ir::Program current = ir::rewrite(inline_views(program), [](const Definition& /*original*/, const Definition& now) {
    return narrow_reads(now, 0);
  });
  if (!cost.options().strict) {
    Precisions precisions;
    current = ir::rewrite(inline_views(current), [&](const Definition& /*original*/, const Definition& now) {
      return in_pairs(now, cost, precisions);
    });
    current = widen(current, precisions, cost.target());
  }
  return limit_reads(fuse(current, cost), std::min(most_reads, most_sources(cost.target())));
}

}  // namespace tensorc::compiler::sparse
