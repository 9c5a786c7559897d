#include "compiler/fuse/term_masks.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/separate.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/fuse/factor.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;
namespace tile = ir::tile;

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();
/// Bounds the time to plan.
constexpr std::size_t most_masks_tried = 8;

/// The conditions of the selects in a value that choose 0 or -inf, and that a bias is not -inf.
Literals candidate_masks(const Scalar& value) {
  Literals found;
  for (const Scalar& node : ir::nodes_of(value)) {
    if (!ir::is_float(node.dtype())) continue;
    if (!under_mask(node, 0, found) && !under_mask(node, minus_infinity, found) && node.op() == Op::add)
      add_literals(found, peel(node, minus_infinity).implied);
  }
  std::erase_if(found, [](const tile::Literal& literal) { return tile::reads_tiles(literal.condition); });
  if (found.size() > most_masks_tried) found.erase(found.begin() + most_masks_tried, found.end());
  return found;
}

/// A value where a literal does not hold.
Scalar outside_of(const tile::Literal& literal, const Scalar& value, const tile::Extents& extents) {
  const Scalar& condition = literal.condition;
  const bool is_so = !literal.truth;
  const bool fixes_value = is_so && condition.op() == Op::equal && is_constant(condition.operand(1), minus_infinity);
  const Scalar opposite = negate(condition);
  const Scalar settled = ir::rewrite(value, [&](const Scalar& node) {
    if (fixes_value && node == condition.operand(0)) return condition.operand(1);
    return node == condition ? truth(is_so) : node == opposite ? truth(!is_so) : node;
  });
  return simplify(settled, ir::Facts(ir::Zone(extents.domain(1))));
}

/// The nodes of a value that are 0 or NaN, whatever is in memory.
ir::NodeSet<Scalar> vanishing_nodes(const Scalar& value) {
  ir::NodeSet<Scalar> zeros;
  ir::NodeSet<Scalar> bottoms;  // Those that are -inf or NaN.
  for (const Scalar& node : ir::nodes_of(value)) {
    const auto is_zero = [&](int n) { return zeros.contains(node.operand(n)); };
    const auto is_bottom = [&](int n) { return bottoms.contains(node.operand(n)); };
    bool zero = is_constant(node, 0);
    bool bottom = is_constant(node, minus_infinity);
    switch (ir::is_float(node.dtype()) ? node.op() : Op::constant) {
      case Op::cast: std::tie(zero, bottom) = std::pair(is_zero(0), is_bottom(0)); break;
      case Op::neg: zero = is_zero(0); break;
      case Op::add: std::tie(zero, bottom) = std::pair(is_zero(0) && is_zero(1), is_bottom(0) || is_bottom(1)); break;
      case Op::sub: std::tie(zero, bottom) = std::pair(is_zero(0) && is_zero(1), is_bottom(0)); break;
      case Op::mul:
      case Op::div: {
        const std::optional<ConstantMultiple> multiple = as_multiple(node);
        zero = is_zero(0) || (node.op() == Op::mul && is_zero(1));
        bottom = multiple && multiple->factor > 0 && bottoms.contains(multiple->rest);
        break;
      }
      case Op::exp: zero = is_bottom(0); break;
      default: break;
    }
    if (zero) zeros.insert(node);
    if (bottom) bottoms.insert(node);
  }
  return zeros;
}

bool has_constant_limit(const Scalar& value) {
  return std::ranges::any_of(ir::nodes_of(value),
                             [](const Scalar& node) { return is_constant(node, minus_infinity); }) ||
         vanishing_nodes(value).contains(value);
}

/// A value that vanishes, with 1 for all that is made of products alone. None if that could change where it is NaN.
std::optional<Scalar> without_products(const Scalar& value) {
  const ir::NodeSet<Scalar> zeros = vanishing_nodes(value);
  if (!zeros.contains(value)) return std::nullopt;
  ir::NodeMap<Scalar, Scalar> replaced;
  for (const Scalar& node : ir::nodes_of(value)) {
    if (!tile::reads_tiles(node)) {
      replaced.emplace(node, node);
    } else if (is_from_products(node) && !has_constant_limit(node)) {
      replaced.emplace(node, ir::constant(true, node.dtype()));
    } else {
      const Op op = node.op();
      const bool is_polynomial = op == Op::add || op == Op::sub || op == Op::mul || op == Op::neg || op == Op::cast ||
                                 (op == Op::div && !tile::reads_tiles(node.operand(1)));
      std::vector<Scalar> operands;
      for (const Scalar& operand : node.operands()) {
        if (replaced.contains(operand)) operands.push_back(replaced.at(operand));
      }
      if ((is_polynomial || zeros.contains(node)) && operands.size() == node.operands().size())
        replaced.emplace(node, ir::with_operands(node, operands));
    }
  }
  return replaced.contains(value) ? std::optional(replaced.at(value)) : std::nullopt;
}

}  // namespace

Scalar inside_masks(const Scalar& term, Literals& masks, const tile::Extents& extents) {
  Scalar core = unrounded(term);
  while (const std::optional<Scalar> chosen = under_mask(core, 0, masks)) core = unrounded(*chosen);
  for (const tile::Literal& literal : candidate_masks(core)) {
    if (ir::reads_only_inside(literal.condition) && is_constant(outside_of(literal, core, extents), 0))
      add_literals(masks, {literal});
  }
  // A mask of -inf stays, so that the term can share its exponential with those that have no other.
  return unrounded(ir::rewrite(core, [&](const Scalar& node) {
    Literals all = masks;
    const std::optional<Scalar> chosen = ir::is_float(node.dtype()) ? under_mask(node, 0, all) : std::nullopt;
    return chosen && all.size() == masks.size() ? *chosen : node;
  }));
}

std::vector<NearMask> near_masks_of(const Scalar& term, const tile::Extents& extents) {
  std::vector<NearMask> found;
  for (const tile::Literal& literal : candidate_masks(term)) {
    if (literal.condition.op() == Op::inequality || !ir::reads_only_inside(literal.condition)) continue;
    const std::optional<Scalar> outside = without_products(outside_of(literal, term, extents));
    if (!outside || (outside->uses(tile::row) && outside->uses(tile::column)) || !ir::reads_only_inside(*outside))
      continue;
    found.push_back({literal, simplify(ir::unary(Op::isnan, *outside), ir::Facts(ir::Zone(extents.domain(1))))});
  }
  return found;
}

}  // namespace tensorc::compiler
