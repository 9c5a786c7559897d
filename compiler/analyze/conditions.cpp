#include "compiler/analyze/conditions.hpp"

#include <algorithm>
#include <array>
#include <random>

#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Op;
using ir::Scalar;

bool is_junction(const Scalar& node) {
  return node.dtype() == DType::boolean && (node.op() == Op::bit_and || node.op() == Op::bit_or);
}

/// For each bool node, conditions on indices that hold wherever it is false, and wherever it is true.
using Outlines = ir::NodeMap<Scalar, std::array<Scalar, 2>>;

Outlines outlines_of(const std::vector<Scalar>& nodes) {
  Outlines outlines;
  for (const Scalar& node : nodes) {
    if (node.dtype() != DType::boolean) continue;
    std::array outline{truth(true), truth(true)};
    if (node.op() == Op::constant) outline = {truth(is_false(node)), node};
    if (node.op() == Op::inequality) outline = {ir::inequality(-node.index() - 1), node};
    if (node.op() == Op::bit_not) outline = {outlines.at(node.operand(0))[1], outlines.at(node.operand(0))[0]};
    if (is_junction(node)) {
      const auto& a = outlines.at(node.operand(0));
      const auto& b = outlines.at(node.operand(1));
      outline = node.op() == Op::bit_and ? std::array{disjoin(a[0], b[0]), conjoin(a[1], b[1])}
                                         : std::array{conjoin(a[0], b[0]), disjoin(a[1], b[1])};
    }
    outlines.emplace(node, outline);
  }
  return outlines;
}

}  // namespace

Scalar truth(bool value) { return ir::constant(value, DType::boolean); }
bool is_true(const Scalar& scalar) { return scalar.dtype() == DType::boolean && is_constant(scalar, 1); }
bool is_false(const Scalar& scalar) { return scalar.dtype() == DType::boolean && is_constant(scalar, 0); }

bool is_constant(const Scalar& scalar, double value) {
  return scalar.op() == Op::constant && ir::as_complex(scalar.value()) == value;
}

Scalar conjoin(const Scalar& a, const Scalar& b) {
  if (is_true(a) || is_false(b) || a == b) return b;
  return is_true(b) || is_false(a) ? a : ir::binary(Op::bit_and, a, b);
}

Scalar disjoin(const Scalar& a, const Scalar& b) {
  if (is_false(a) || is_true(b) || a == b) return b;
  if (a.op() == Op::inequality && b.op() == Op::inequality && surely((a.index() + b.index()).bounds().lo >= -1))
    return truth(true);
  return is_false(b) || is_true(a) ? a : ir::binary(Op::bit_or, a, b);
}

Scalar negate(const Scalar& condition) {
  if (is_on_indices(condition)) return implied_on_indices(condition, false);
  return condition.op() == Op::bit_not ? condition.operand(0) : ir::unary(Op::bit_not, condition);
}

std::vector<Scalar> conjuncts_of(const Scalar& condition) {
  std::vector<Scalar> conjuncts;
  ir::NodeSet<Scalar> seen;
  for (std::vector<Scalar> open{condition}; !open.empty();) {
    const Scalar next = open.back();
    open.pop_back();
    if (is_true(next) || !seen.insert(next).second) continue;
    if (next.op() == Op::bit_and) {
      open.insert(open.end(), next.operands().rbegin(), next.operands().rend());
    } else {
      conjuncts.push_back(next);
    }
  }
  return conjuncts;
}

bool is_on_indices(const Scalar& condition) {
  return std::ranges::all_of(ir::nodes_of(condition), [](const Scalar& node) {
    const Op op = node.op();
    return node.dtype() == DType::boolean &&
           (op == Op::inequality || op == Op::constant || op == Op::bit_not || is_junction(node));
  });
}

bool has_mask(const Scalar& value) {
  return std::ranges::any_of(ir::nodes_of(value), [](const Scalar& node) { return node.op() == Op::inequality; });
}

Scalar implied_on_indices(const Scalar& condition, bool value) {
  return outlines_of(ir::nodes_of(condition)).at(condition)[value ? 1 : 0];
}

Scalar all_hold(std::span<const Index> constraints) {
  Scalar condition = truth(true);
  for (const Index& constraint : constraints) {
    const ir::Interval bounds = constraint.bounds();
    if (!surely(bounds.lo >= 0))
      condition = conjoin(condition, surely(bounds.hi < 0) ? truth(false) : ir::inequality(constraint));
  }
  return condition;
}

Scalar lies_in(const ir::Zone& zone, std::span<const Index> subscripts) {
  std::vector<Index> constraints = zone.constraints();
  for (Index& constraint : constraints) constraint = constraint.substitute(subscripts);
  return all_hold(constraints);
}

ir::Zone zone_of(const Scalar& condition, const Sizes& extents) {
  ir::Zone zone = ir::Zone::nothing(extents);
  for (const ir::Facts& facts : ir::cases_where(condition, true, ir::Facts(ir::Zone(extents)))) {
    zone = hull(zone, facts.zone());
  }
  return zone;
}

double share_of_zone(const Scalar& condition, const Sizes& extents) {
  const ir::Zone zone = zone_of(condition, extents);
  const std::vector<Index> edges = zone.constraints();
  std::vector<Index> others;
  for (const Scalar& conjunct : conjuncts_of(condition)) {
    if (conjunct.op() == Op::inequality && !zone.empty() && likely(zone.bounds(conjunct.index()).lo < 0))
      others.push_back(conjunct.index());
  }

  std::minstd_rand random;  // NOLINT(cert-*): the same points every time
  Shape point(extents.size());
  const auto holds = [&](const Index& constraint) { return constraint.evaluate(point) >= 0; };
  double in_zone = 1;
  double inside = 1;
  for (int sample = 0; sample < 1024 && !others.empty(); ++sample) {
    for (int axis = 0; axis < zone.rank(); ++axis) {
      const ir::Interval range = zone.range(axis);
      point[axis] =
          typical(range.lo) + static_cast<std::int64_t>(random()) % std::max<std::int64_t>(typical(range.size()), 1);
    }
    if (!std::ranges::all_of(edges, holds)) continue;
    ++in_zone;
    if (std::ranges::all_of(others, holds)) ++inside;
  }
  return inside / in_zone;
}

Scalar within_bounds(const Scalar& load) {
  std::vector<Index> constraints = load.subscripts();
  for (int axis = 0; axis < load.tensor().rank(); ++axis) {
    constraints.push_back(load.tensor().shape()[axis] - 1 - load.subscripts()[axis]);
  }
  return all_hold(constraints);
}

bool reads_stay_inside(const Scalar& value, const Sizes& extents) {
  bool is_inside = true;
  ir::for_each_read(value, ir::Facts(ir::Zone(extents)), [&](const Scalar& read, const ir::Facts& facts) {
    is_inside = is_inside && read.op() == Op::load && ir::cases_where(within_bounds(read), false, facts).empty();
  });
  return is_inside;
}

Scalar masked(const Scalar& condition, const Scalar& value) {
  if (is_false(condition)) return ir::zero(value.dtype());
  return is_true(condition) ? value : ir::select(condition, value, ir::zero(value.dtype()));
}

namespace {

Guarded split_filler(const Scalar& scalar, const Scalar& filler) {
  Guarded guarded{truth(true), scalar};
  while (guarded.value.op() == Op::select && is_on_indices(guarded.value.operand(0))) {
    const Scalar choice = guarded.value;
    if (choice.operand(2) == filler) {
      guarded = {conjoin(guarded.condition, choice.operand(0)), choice.operand(1)};
    } else if (choice.operand(1) == filler) {
      guarded = {conjoin(guarded.condition, negate(choice.operand(0))), choice.operand(2)};
    } else {
      break;
    }
  }
  return guarded;
}

}  // namespace

Guarded split_guard(const Scalar& scalar, const ir::Number& fill) {
  return split_filler(scalar, ir::constant(fill, scalar.dtype()));
}

Guarded split_term(const ir::Definition& definition) {
  return split_filler(definition.body(), ir::identity_term(definition));
}

Scalar term_where(const Scalar& condition, const Scalar& term, const ir::Definition& definition) {
  if (definition.carries_tuple()) return ir::select(condition, term, ir::identity_term(definition));
  return term_where(condition, term, definition.combiner());
}

Scalar term_where(const Scalar& condition, const Scalar& term, Op combiner) {
  return ir::select(condition, term, ir::constant(ir::identity_of(combiner, term.dtype()), term.dtype()));
}

ir::Zone working_zone(const ir::Definition& definition) {
  return zone_of(split_term(definition).condition, definition.domain());
}

ir::NodeMap<Scalar, Scalar> guards_of_reads(const Scalar& root) {
  const std::vector<Scalar> nodes = ir::nodes_of(root);
  const Outlines outlines = outlines_of(nodes);
  ir::NodeMap<Scalar, Scalar> guards{{root, truth(true)}};
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const Scalar guard = guards.at(*node);
    for (int n = 0; n < std::ssize(node->operands()); ++n) {
      const bool is_side = node->op() == Op::select && n > 0;
      const Scalar reached = is_side ? conjoin(guard, outlines.at(node->operand(0))[n == 1 ? 1 : 0]) : guard;
      const auto [known, is_new] = guards.try_emplace(node->operand(n), reached);
      if (!is_new) known->second = disjoin(known->second, reached);
    }
    if (!ir::is_read(*node)) guards.erase(*node);
  }
  return guards;
}

}  // namespace tensorc::compiler
