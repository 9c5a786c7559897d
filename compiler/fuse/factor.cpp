#include "compiler/fuse/factor.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/separate.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

/// The addends that use the column become the exponent. A shift that keeps the written form cancels the greatest of
/// them exactly.
std::optional<Exponential> as_exponential(const Separated::Power& power, DType dtype, const ValueTest& is_late) {
  if (power.base || power.without_first.dtype() != dtype) return std::nullopt;
  std::optional<Scalar> exponent;
  double rate = 0;
  for (const auto& [value, scale, weights] : power.addends) {
    if (!value.uses(ir::tile::column)) continue;
    if (is_late(value) || !weights.empty() || value.dtype() != dtype) return std::nullopt;
    if (!exponent) rate = std::abs(scale);
    const Scalar scaled = scale == rate ? value : ir::binary(Op::mul, value, ir::constant(scale / rate, dtype));
    exponent = exponent ? ir::binary(Op::add, *exponent, scaled) : scaled;
  }
  if (!exponent) return std::nullopt;
  return Exponential{peel(*exponent, -std::numeric_limits<double>::infinity()), rate, power.without_first,
                     power.hidden_by};
}

/// Whether a bias has this constant, or reads memory along the columns. Otherwise it is no mask.
bool may_be(const Scalar& value, double infinity) {
  return std::ranges::any_of(ir::nodes_of(value), [&](const Scalar& node) {
    return (ir::is_read(node) && node.uses(ir::tile::column)) || is_constant(node, infinity);
  });
}

/// Whether it reads a floating-point number from memory, other than to compare it.
bool may_hold_nan(const Scalar& value) {
  ir::NodeSet<Scalar> found;
  for (const Scalar& node : ir::nodes_of(value)) {
    const auto is_found = [&](const Scalar& operand) { return found.contains(operand); };
    if (ir::is_inexact(node.dtype()) &&
        (ir::is_read(node) ? !ir::tile::is_tile(node) : std::ranges::any_of(node.operands(), is_found)))
      found.insert(node);
  }
  return found.contains(value);
}

/// Returns false if the factor waits for the end of the sweep and uses the column too.
bool add_factor(Factored& factored, const MaskedFactor& factor, const ValueTest& is_late) {
  if (is_late(factor.value)) {
    factored.late.push_back(factor);
    return !factor.value.uses(ir::tile::column);
  }
  if (may_hold_nan(factor.value)) {
    factored.exposed.push_back(factor);
  } else {
    factored.early.push_back(factor.value);
  }
  return true;
}

std::optional<Deviation> as_deviation(const Separated::Factor& factor, const ValueTest& is_late) {
  const Scalar sum = unrounded(factor.multiplier());
  if (sum.op() != Op::add && sum.op() != Op::sub) return std::nullopt;
  Scalar early = sum.operand(0);
  Scalar late = sum.op() == Op::sub ? ir::unary(Op::neg, sum.operand(1)) : sum.operand(1);
  if (is_late(early)) std::swap(early, late);
  const bool fits = !is_late(early) && early.uses(ir::tile::column) && !may_hold_nan(early) && is_late(late) &&
                    !late.uses(ir::tile::column);
  return fits ? std::optional(Deviation{early, {late, factor.hidden_by}}) : std::nullopt;
}

}  // namespace

bool is_from_products(const Scalar& value) {
  return std::ranges::all_of(ir::nodes_of(value),
                             [](const Scalar& node) { return !ir::is_read(node) || ir::tile::is_tile(node); });
}

Peeled peel(const Scalar& value, double fill) {
  Peeled peeled{{}, value};
  for (;;) {
    const std::optional<ConstantMultiple> multiple =
        peeled.core.op() == Op::mul ? as_multiple(peeled.core) : std::nullopt;
    if (multiple && multiple->factor > 0 && peeled.scale == 1) {
      peeled = {peeled.masks, multiple->rest, multiple->factor};
    } else if (const std::optional<Scalar> chosen = under_mask(peeled.core, fill, peeled.masks)) {
      peeled.core = *chosen;
    } else {
      break;
    }
  }
  for (int side = 0; side < 2 && peeled.core.op() == Op::add; ++side) {
    const Scalar& bias = peeled.core.operand(side);
    if (is_from_products(peeled.core.operand(1 - side)) && !ir::tile::reads_tiles(bias) &&
        bias.uses(ir::tile::column) && may_be(bias, fill))
      peeled.implied = {{ir::binary(Op::equal, bias, ir::constant(fill, bias.dtype())), false}};
  }
  return peeled;
}

std::vector<Factored> factor_term(const Scalar& term, const ValueTest& is_late, const ValueTest& is_coarse) {
  Factored common;
  const Separated parts =
      separate(term, [&](const Scalar& value) { return Dependence{value.uses(ir::tile::column), is_late(value)}; });
  if (parts.powers.size() > 1 || std::ranges::any_of(parts.masks, std::cref(is_late), &ir::tile::Literal::condition))
    return {};
  common.masks = parts.masks;
  if (!parts.powers.empty()) {
    common.exponential = as_exponential(parts.powers.front(), term.dtype(), is_late);
    if (!common.exponential) return {};
  }
  for (const Separated::Factor& factor : parts.factors) {
    if (factor.value.dtype() != term.dtype()) return {};
    if (!common.deviation) {
      common.deviation = as_deviation(factor, is_late);
      if (common.deviation) continue;
    }
    if (!add_factor(common, {factor.multiplier(), factor.hidden_by}, is_late)) return {};
  }
  if (!common.deviation || !is_coarse(common.deviation->early)) return {common};
  const Deviation deviation = *common.deviation;
  common.deviation.reset();
  std::vector terms{common, common};
  terms[0].early.push_back(deviation.early);
  terms[1].late.push_back(deviation.late);
  return terms;
}

}  // namespace tensorc::compiler
