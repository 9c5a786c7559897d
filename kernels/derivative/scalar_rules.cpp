#include "kernels/derivative/scalar_rules.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <ranges>

#include "ir/tensor/walk.hpp"
#include "kernels/fold.hpp"

namespace tensorc::kernels::derivative {
namespace {

/// A node `y = op(a, b)` whose adjoint is `g`. A unary op has `a` for both.
struct At {
  Scalar g;
  Scalar a;
  Scalar b;
  Scalar y;

  /// The adjoint of an operand by which the op has this complex derivative.
  Scalar times(const Scalar& slope) const { return g * conjugate(slope); }
  Scalar over(const Scalar& run) const { return g / conjugate(run); }
};

using Rule = Guarded (*)(const At&);

/// An op that has no row, or an operand that has no rule, passes no derivative on.
struct RuleRow {
  Op op;
  Rule of_a;
  Rule of_b = nullptr;
};

Scalar is_zero(const Scalar& x) { return equals(x, number(0, x)); }

/// NumPy's order of complex numbers is that of `less`. Equal operands share the derivative.
Guarded share_of_extremum(const Scalar& g, const Scalar& one, const Scalar& other, const Scalar& loses) {
  return {ir::select(equals(one, other), 0.5 * g, g), {{negation(loses), false}}};
}

Guarded of_base(const At& n) {
  if (is_number(n.b, 2)) return {n.times(2 * n.a)};
  const Scalar slope = n.b * ir::binary(Op::pow, n.a, folded_binary(Op::sub, n.b, number(1, n.b)));
  if (n.b.op() == Op::constant) return {is_number(n.b, 0) ? number(0, n.g) : n.times(slope)};
  // As a guard this would also make 0 of the derivative by the exponent, which is 1 / a there.
  return {zero_unless(negation(ir::binary(Op::bit_and, is_zero(n.a), is_zero(n.b))), n.times(slope))};
}

Guarded of_exponent(const At& n) {
  return {zero_unless(negation(is_zero(n.a)), n.times(n.y * folded_unary(Op::log, n.a)))};
}

/// Only the part of `g` along the unit circle counts.
Guarded of_complex_sign(const At& n) {
  const DType dtype = n.a.dtype();
  const Scalar turn = ir::unary(Op::imag, n.g * conjugate(n.y)) / ir::unary(Op::abs, n.a);
  return {zero_unless(negation(is_zero(n.a)), imaginary_unit(dtype) * n.y * ir::cast(turn, dtype))};
}

/// `g * side / (a² + b²)`, without overflow in the squares.
Scalar over_squared_radius(const At& n, const Scalar& side) {
  const Scalar radius = ir::binary(Op::hypot, n.a, n.b);
  return zero_unless(negation(is_zero(radius)), n.times(side / radius / radius));
}

Scalar less_than(const Scalar& a, const Scalar& b) { return ir::binary(Op::less, a, b); }

// clang-format off
#define TENSORC_RULE(...) [](const At& n) -> Guarded { return {__VA_ARGS__}; }
constexpr std::array<RuleRow, 28> rule_table{{
    {Op::cast,    TENSORC_RULE(converted(n.g, n.a.dtype()))},
    {Op::neg,     TENSORC_RULE(-n.g)},
    {Op::abs,     TENSORC_RULE(ir::cast(n.g, n.a.dtype()) * ir::unary(Op::sign, n.a))},
    {Op::sign,    of_complex_sign},
    {Op::erf,     TENSORC_RULE(n.g * (2 * std::numbers::inv_sqrtpi * ir::unary(Op::exp, -(n.a * n.a))))},
    {Op::sqrt,    TENSORC_RULE(n.over(2 * n.y))},
    {Op::rsqrt,   TENSORC_RULE(n.times(-0.5 * n.y) * conjugate(n.y * n.y))},
    {Op::exp,     TENSORC_RULE(n.times(n.y))},
    {Op::expm1,   TENSORC_RULE(n.times(ir::unary(Op::exp, n.a)))},
    {Op::log,     TENSORC_RULE(n.over(n.a))},
    {Op::log1p,   TENSORC_RULE(n.over(1 + n.a))},
    {Op::sin,     TENSORC_RULE(n.times(ir::unary(Op::cos, n.a)))},
    {Op::cos,     TENSORC_RULE(-n.times(ir::unary(Op::sin, n.a)))},
    {Op::tanh,    TENSORC_RULE(n.times(1 - n.y * n.y))},
    {Op::conj,    TENSORC_RULE(conjugate(n.g))},
    {Op::real,    TENSORC_RULE(ir::cast(n.g, n.a.dtype()))},
    {Op::imag,    TENSORC_RULE(ir::cast(n.g, n.a.dtype()) * imaginary_unit(n.a.dtype()))},
    {Op::add,     TENSORC_RULE(n.g), TENSORC_RULE(n.g)},
    {Op::sub,     TENSORC_RULE(n.g), TENSORC_RULE(-n.g)},
    {Op::mul,     TENSORC_RULE(n.times(n.b)), TENSORC_RULE(n.times(n.a))},
    {Op::div,     TENSORC_RULE(n.over(n.b)), TENSORC_RULE(-(n.times(n.y) / conjugate(n.b)))},
    {Op::mod,     TENSORC_RULE(n.g), TENSORC_RULE(-n.times(ir::binary(Op::floor_div, n.a, n.b)))},
    {Op::pow,     of_base, of_exponent},
    {Op::atan2,   TENSORC_RULE(over_squared_radius(n, n.b)), TENSORC_RULE(over_squared_radius(n, -n.a))},
    {Op::hypot,   TENSORC_RULE(zero_unless(negation(is_zero(n.y)), n.times(n.a / n.y))),
                  TENSORC_RULE(zero_unless(negation(is_zero(n.y)), n.times(n.b / n.y)))},
    {Op::copysign, TENSORC_RULE(n.times(ir::unary(Op::sign, n.a) * ir::unary(Op::sign, n.y))), TENSORC_RULE(number(0, n.g))},
    {Op::minimum, TENSORC_RULE(share_of_extremum(n.g, n.a, n.b, less_than(n.b, n.a))),
                  TENSORC_RULE(share_of_extremum(n.g, n.a, n.b, less_than(n.a, n.b)))},
    {Op::maximum, TENSORC_RULE(share_of_extremum(n.g, n.a, n.b, less_than(n.a, n.b))),
                  TENSORC_RULE(share_of_extremum(n.g, n.a, n.b, less_than(n.b, n.a)))},
}};
#undef TENSORC_RULE
// clang-format on

const RuleRow* row_for(const Scalar& node) {
  if (node.op() == Op::sign && !ir::is_complex(node.dtype())) return nullptr;
  const auto* const row = std::ranges::find(rule_table, node.op(), &RuleRow::op);
  return row == rule_table.end() ? nullptr : row;
}

/// The `u` of `1 / (1 + exp(u))`. Step by step, its derivative would be 0 times inf wherever the exponential overflows.
std::optional<Scalar> exponent_of_logistic(const Scalar& node) {
  if (node.op() != Op::div || !is_number(node.operand(0), 1)) return std::nullopt;
  const Scalar& sum = node.operand(1);
  if (sum.op() != Op::add || !is_number(sum.operand(0), 1) || sum.operand(1).op() != Op::exp) return std::nullopt;
  return sum.operand(1).operand(0);
}

/// The adjoints that a node gives to its operands, each with the conditions that it adds.
std::vector<NodeAdjoint> steps_from(const Scalar& node, const Scalar& y, const Scalar& g) {
  const std::vector<Scalar>& operands = node.operands();
  if (node.op() == Op::select) {
    const auto is_filler = [&](int side) { return operands[side].variables() == 0; };
    return {{operands[1], {g, {{operands[0], is_filler(2)}}}},
            {operands[2], {g, {{negation(operands[0]), is_filler(1)}}}}};
  }
  const At at{g, operands.front(), operands.back(), y};
  if (const std::optional<Scalar> u = exponent_of_logistic(node)) return {{*u, {-at.times(y * (1 - y))}}};
  std::vector<NodeAdjoint> steps;
  const RuleRow* row = row_for(node);
  if (row == nullptr) return steps;
  steps.push_back({at.a, row->of_a(at)});
  if (row->of_b != nullptr) steps.push_back({at.b, row->of_b(at)});
  return steps;
}

}  // namespace

std::vector<NodeAdjoint> pull_back(const ScalarProblem& problem) {
  std::vector<Scalar> roots;
  ir::NodeMap<Scalar, std::vector<Guarded>> adjoints;
  for (const NodeAdjoint& root : problem.roots) {
    roots.push_back(root.node);
    adjoints[root.node].push_back(root.adjoint);
  }
  std::vector<Scalar> nodes = ir::nodes_of(ir::tuple(roots));
  nodes.pop_back();
  ir::NodeSet<Scalar> active;
  for (const Scalar& node : nodes) {
    const bool passes_on = !ir::is_read(node) && std::ranges::any_of(node.operands(), [&](const Scalar& operand) {
      return active.contains(operand);
    });
    if (ir::is_inexact(node.dtype()) && (passes_on || problem.is_leaf(node))) active.insert(node);
  }

  std::vector<NodeAdjoint> leaves;
  for (const Scalar& node : std::views::reverse(nodes)) {
    const auto terms = adjoints.find(node);
    if (terms == adjoints.end() || !active.contains(node)) continue;
    const Guarded adjoint = sum_of(terms->second, problem.domain);
    if (problem.is_leaf(node)) {
      leaves.push_back({node, adjoint});
      continue;
    }
    const Scalar value = node == roots.front() ? problem.stored.value_or(node) : node;
    for (NodeAdjoint& step : steps_from(node, value, adjoint.value)) {
      step.adjoint.guard.insert(step.adjoint.guard.begin(), adjoint.guard.begin(), adjoint.guard.end());
      adjoints[step.node].push_back(std::move(step.adjoint));
    }
  }
  return leaves;
}

}  // namespace tensorc::kernels::derivative
