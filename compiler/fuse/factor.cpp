#include "compiler/fuse/factor.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/analyze/separate.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

/// Whether a NaN in it can only be an element of a product, which a mask may hide.
bool is_from_products(const Scalar& value) {
  return std::ranges::all_of(ir::nodes_of(value),
                             [](const Scalar& node) { return !ir::is_read(node) || ir::tile::is_tile(node); });
}

/// The addends that use the column become the exponent. A shift that keeps the written form cancels the greatest of
/// them exactly.
std::optional<Exponential> as_exponential(const Separated::Power& power, DType dtype,
                                          const std::function<bool(const Scalar&)>& is_late) {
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

}  // namespace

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
    if (is_from_products(peeled.core.operand(1 - side)) && !ir::tile::reads_tiles(bias) && bias.uses(ir::tile::column))
      peeled.implied = {{ir::binary(Op::equal, bias, ir::constant(fill, bias.dtype())), false}};
  }
  return peeled;
}

std::optional<Factored> factor_term(const Scalar& term, const std::function<bool(const Scalar&)>& is_late) {
  Factored factored;
  if (!is_late(term)) {
    Scalar core = unrounded(term);
    while (const std::optional<Scalar> chosen = under_mask(core, 0, factored.masks)) core = unrounded(*chosen);
    factored.early.push_back(core);
    return factored;
  }

  const Separated parts =
      separate(term, [&](const Scalar& value) { return Dependence{value.uses(ir::tile::column), is_late(value)}; });
  if (parts.powers.size() > 1 || std::ranges::any_of(parts.masks, std::cref(is_late), &ir::tile::Literal::condition))
    return std::nullopt;
  factored.masks = parts.masks;
  for (const Separated::Factor& factor : parts.factors) {
    if (factor.value.dtype() != term.dtype()) return std::nullopt;
    if (!is_late(factor.value)) {
      factored.early.push_back(factor.multiplier());
    } else if (!factor.value.uses(ir::tile::column)) {
      factored.late.push_back({factor.multiplier(), factor.hidden_by});
    } else {
      return std::nullopt;
    }
  }
  if (parts.powers.empty()) return factored;
  factored.exponential = as_exponential(parts.powers.front(), term.dtype(), is_late);
  return factored.exponential ? std::optional(factored) : std::nullopt;
}

}  // namespace tensorc::compiler
