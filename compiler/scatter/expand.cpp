#include "compiler/scatter/expand.hpp"

#include <algorithm>
#include <optional>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/ranges.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/solver_route.hpp"
#include "compiler/scatter/segments.hpp"
#include "compiler/scatter/updates.hpp"
#include "compiler/schedule/indexer.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "kernels/scatter.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// A reduction reads each term once for this many places.
constexpr double places_sharing_terms = 4;

Target on_one_thread(Target target) {
  if (!target.is_gpu()) target.processors = 1;
  return target;
}

bool is_cheapest_as_reduction(const Definition& scatter, const CostModel& cost) {
  if (ir::Scatter::of(scatter).computed_axes().empty()) return true;
  const Entries entries = flattened(scatter).entries;
  if (surely(entries.count() == 1)) return true;
  // A long one would be split among a CPU's threads.
  if (!cost.target().is_gpu() && !Indexer::is_fixed(entries.count())) return false;
  const double terms = points_in(entries.domain);
  const auto places = estimate(entries.places);
  const double operations = operations_of(scatter.body()) + 3;
  const double elements = terms * std::max(places / places_sharing_terms, 1.0);
  const double cached = Indexer::is_fixed(entries.count()) ? terms : elements;
  const double bytes = (cached + points_in(scatter.shape())) * size_of(scatter.dtype());
  return cost.reduction(terms * places, operations, bytes, DType::i64) <=
         std::min(seconds_by_updates(entries, cost), seconds_by_segments(entries, cost));
}

/// The axis of a reduction that an integer is, or -1.
int axis_named_by(const Scalar& value, const Definition& reduction) {
  const bool is_exact_cast = value.op() == Op::cast && value.dtype() == DType::i32;
  const Scalar& index = is_exact_cast ? value.operand(0) : value;
  const int variable = index.op() == Op::index ? index.index().as_variable() : -1;
  if (variable < 0 || variable >= reduction.rank()) return -1;
  return !is_exact_cast || counting_type(reduction.shape()[variable]) == DType::i32 ? variable : -1;
}

bool is_unsettled(const Definition& definition) {
  return definition.is_scatter() && definition.collisions() == ir::Collisions::unsettled;
}

/// Whether a scatter could take the place of a reduction. Its maximum starts from 0, and on a GPU needs atomics.
bool could_scatter(const Definition& reduction, const Target& target) {
  if (reduction.kind() != Definition::Kind::reduce) return false;
  if (reduction.combiner() != Op::maximum) return reduction.combiner() == Op::add;
  return reduction.dtype() == DType::i32 && (target.has_atomics || !target.is_gpu()) && range_of(reduction, {}).lo >= 0;
}

/// Whether it reads just what a kernel over small matrices has found, such as the order of rows, and so can join that.
bool follows_small_call(const Definition& sum, const CostModel& cost) {
  if (sum.kind() != Definition::Kind::reduce) return false;
  const std::vector<Definition> operands = ir::operands_of(sum);
  return operands.size() == 1 && operands[0].dtype() == DType::i32 && operands[0].is_call() &&
         suits_kernel(operands[0], cost);
}

/// The scatter that a sum or a maximum spells out, if it compares some of its axes with computed values, and has no
/// other use for them.
std::optional<Definition> spelled_scatter(const Definition& sum, const Target& target) {
  if (!could_scatter(sum, target)) return std::nullopt;
  ir::Scatter parts{sum.shape(), sum.domain(), variable_values(sum.shape()), sum.body()};
  Scalar on_indices = truth(true);
  Scalar on_data = truth(true);
  VariableSet compared = 0;
  const auto names_axis = [&](const Scalar& condition) {
    if (condition.op() != Op::equal) return false;
    for (const int side : {0, 1}) {
      const int axis = axis_named_by(condition.operand(side), sum);
      if (axis < 0 || (compared >> axis & 1U) != 0) continue;
      compared |= VariableSet{1} << axis;
      parts.subscripts[axis] = ir::cast(condition.operand(1 - side), DType::i64);
      parts.domain[axis] = 1;
      return true;
    }
    return false;
  };
  for (; parts.term.op() == Op::select && is_constant(parts.term.operand(2), 0);
       parts.term = Scalar(parts.term.operand(1))) {
    for (const Scalar& condition : conjuncts_of(parts.term.operand(0))) {
      Scalar& others = is_on_indices(condition) ? on_indices : on_data;
      if (!names_axis(condition)) others = conjoin(others, condition);
    }
  }
  parts.term = masked(on_data, parts.term);
  const auto uses_compared = [&](const Scalar& value) { return (value.variables() & compared) != 0; };
  if (compared == 0 || uses_compared(parts.term) || uses_compared(on_indices) ||
      std::ranges::any_of(parts.subscripts, uses_compared))
    return std::nullopt;
  const Definition scatter = simplify(kernels::scatter(sum.name(), parts, on_indices));
  if (!scatter.is_scatter()) return std::nullopt;
  return ir::Scatter::of(scatter).defined(sum.name(), ir::Collisions::unsettled, sum.combiner());
}

Scalar combined(const Entries& entries, Op combiner, const CostModel& cost) {
  if (combiner == Op::maximum) {
    const ir::Collisions collisions = cost.target().is_gpu() ? ir::Collisions::atomic : ir::Collisions::in_order;
    return ir::whole_load(entries.as_scatter().defined(entries.name, collisions, combiner));
  }
  const bool sorts = seconds_by_segments(entries, cost) < seconds_by_updates(entries, cost);
  return sorts ? sum_of_segments(entries, cost) : sum_by_updates(entries, cost);
}

}  // namespace

ir::Program choose_scatters(const ir::Program& program, const CostModel& cost) {
  const Target target = on_one_thread(cost.target());
  const CostModel alone(target, cost.options());
  return ir::rewrite(program, [&](const Definition& /*original*/, const Definition& current) {
    if (follows_small_call(current, cost)) return current;
    const std::optional<Definition> scatter = is_unsettled(current) ? current : spelled_scatter(current, target);
    if (!scatter || !is_cheapest_as_reduction(*scatter, alone)) return scatter.value_or(current);
    return current.is_scatter() ? simplify(ir::Scatter::of(current).as_reduction(current.name(), current.combiner()))
                                : current;
  });
}

ir::Program expand_scatters(const ir::Program& program, const CostModel& cost) {
  const Target target = on_one_thread(cost.target());
  const CostModel alone(target, cost.options());
  return ir::rewrite(program, [&](const Definition& /*original*/, const Definition& current) {
    if (!is_unsettled(current)) return current;
    const ir::Scatter parts = ir::Scatter::of(current);
    if (parts.computed_axes().empty()) return parts.as_reduction(current.name(), current.combiner());
    const auto [entries, subscripts] = flattened(current);
    const Scalar sum = combined(entries, current.combiner(), alone);
    const Scalar element = ir::cast(ir::substitute(sum, subscripts), current.dtype());
    const bool is_whole = ir::is_whole_load(element, current.shape());
    return is_whole ? element.tensor() : Definition::map(current.name(), current.shape(), element);
  });
}

}  // namespace tensorc::compiler
