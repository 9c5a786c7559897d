#include "compiler/fuse/factor.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/analyze/conditions.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;
using IsLate = std::function<bool(const Scalar&)>;

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

Literals literals_of(const Scalar& condition, bool truth) {
  if (condition.op() == Op::bit_not) return literals_of(condition.operand(0), !truth);
  if (condition.op() == Op::inequality && !truth) return {{ir::inequality(-condition.index() - 1)}};
  if (condition.op() != (truth ? Op::bit_and : Op::bit_or)) return {{condition, truth}};
  Literals literals = literals_of(condition.operand(0), truth);
  add_literals(literals, literals_of(condition.operand(1), truth));
  return literals;
}

/// If a value is a select with `fill` on one side, its other side. The condition goes to `masks`.
std::optional<Scalar> under_mask(const Scalar& value, double fill, Literals& masks) {
  if (value.op() != Op::select) return std::nullopt;
  const bool truth = is_constant(value.operand(2), fill);
  if (!truth && !is_constant(value.operand(1), fill)) return std::nullopt;
  add_literals(masks, literals_of(value.operand(0), truth));
  return value.operand(truth ? 1 : 2);
}

struct ConstantMultiple {
  double factor;
  Scalar rest;
};

std::optional<ConstantMultiple> as_multiple(const Scalar& value) {
  if (value.op() == Op::neg) return ConstantMultiple{-1, value.operand(0)};
  for (const int side : {1, 0}) {
    const bool divides = value.op() == Op::div && side == 1;
    if ((value.op() != Op::mul && !divides) || value.operand(side).op() != Op::constant) continue;
    const double constant = std::get<double>(value.operand(side).value());
    if (std::isnormal(static_cast<float>(constant)))
      return ConstantMultiple{divides ? 1 / constant : constant, value.operand(1 - side)};
  }
  return std::nullopt;
}

/// Goes through the rounding to f16 or bf16 of what is then computed on as f32.
Scalar unrounded(const Scalar& value) {
  const bool is_rounded = value.op() == Op::cast && value.operand(0).op() == Op::cast &&
                          ir::is_half(value.operand(0).dtype()) && value.operand(0).operand(0).dtype() == value.dtype();
  return is_rounded ? value.operand(0).operand(0) : value;
}

/// Whether a NaN in it can only be an element of a product, which a mask may hide.
bool is_from_products(const Scalar& value) {
  return std::ranges::all_of(ir::nodes_of(value),
                             [](const Scalar& node) { return !ir::is_read(node) || ir::tile::is_tile(node); });
}

class Factoring {
 public:
  explicit Factoring(const IsLate& is_late) : is_late_(is_late) {}

  std::optional<Factored> run(const Scalar& term) && {
    // Outside all factors, a mask hides even a NaN in the others.
    Scalar inside = unrounded(term);
    while (const std::optional<Scalar> chosen = unmasked(inside, 0)) inside = unrounded(*chosen);
    return add_factor(inside) ? std::optional(std::move(factored_)) : std::nullopt;
  }

 private:
  std::optional<Scalar> unmasked(const Scalar& value, double fill) {
    return value.op() == Op::select && !is_late_(value.operand(0)) ? under_mask(value, fill, factored_.masks)
                                                                   : std::nullopt;
  }

  bool add_factor(const Scalar& given) {
    if (!is_late_(given) || !given.uses(ir::tile::column)) {
      (is_late_(given) ? factored_.late : factored_.early).push_back(given);
      return true;
    }
    const Scalar value = unrounded(given);
    if (const std::optional<Scalar> chosen = unmasked(value, 0)) return add_factor(*chosen);
    const Scalar one = ir::constant(1.0, value.dtype());
    switch (value.op()) {
      case Op::mul: return add_factor(value.operand(0)) && add_factor(value.operand(1));
      case Op::neg: return add_factor(value.operand(0)) && add_factor(ir::unary(Op::neg, one));
      case Op::div:
        return !(is_late_(value.operand(1)) && value.operand(1).uses(ir::tile::column)) &&
               add_factor(value.operand(0)) && add_factor(ir::binary(Op::div, one, value.operand(1)));
      case Op::exp: return !factored_.exponential && add_exponential(value.operand(0));
      default: return false;
    }
  }

  bool add_exponential(const Scalar& argument) {
    const std::optional<Scalar> shift = without_columns(argument, 1);
    if (!shift || parts_.empty()) return false;
    const double rate = std::abs(parts_.front().factor);
    std::optional<Scalar> exponent;
    for (const auto& [factor, part] : parts_) {
      const Scalar scaled =
          factor == rate ? part : ir::binary(Op::mul, part, ir::constant(factor / rate, part.dtype()));
      exponent = exponent ? ir::binary(Op::add, *exponent, scaled) : scaled;
    }
    factored_.exponential = {peel(exponent.value(), minus_infinity), rate, *shift};
    return true;
  }

  /// A sum with zeros in place of its early terms that use the column. They go to `parts_`, times `factor`. It keeps
  /// its form, so that it cancels the greatest of them exactly.
  std::optional<Scalar> without_columns(const Scalar& given, double factor) {
    if (!given.uses(ir::tile::column)) return given;
    if (!is_late_(given)) {
      parts_.push_back({factor, given});
      return ir::zero(given.dtype());
    }
    const Scalar value = unrounded(given);
    if (const std::optional<Scalar> chosen = factor > 0 ? unmasked(value, minus_infinity) : std::nullopt)
      return without_columns(*chosen, factor);
    if (const std::optional<ConstantMultiple> multiple = as_multiple(value)) {
      const std::optional<Scalar> rest = without_columns(multiple->rest, factor * multiple->factor);
      return rest ? std::optional(ir::binary(Op::mul, *rest, ir::constant(multiple->factor, value.dtype()))) : rest;
    }
    if (value.op() != Op::add && value.op() != Op::sub) return std::nullopt;
    const std::optional<Scalar> first = without_columns(value.operand(0), factor);
    const std::optional<Scalar> second = without_columns(value.operand(1), value.op() == Op::add ? factor : -factor);
    return first && second ? std::optional(ir::binary(value.op(), *first, *second)) : std::nullopt;
  }

  const IsLate& is_late_;
  Factored factored_;
  std::vector<ConstantMultiple> parts_;
};

}  // namespace

void add_literals(Literals& literals, const Literals& more) {
  literals.insert(literals.end(), more.begin(), more.end());
  // The order of forms does not change with the extents, and so neither does the kernel.
  std::ranges::sort(literals, {}, [](const ir::tile::Literal& literal) {
    return std::tuple(literal.condition.form(), literal.condition.digest(), literal.truth);
  });
  literals.erase(std::unique(literals.begin(), literals.end()), literals.end());
}

Scalar where_all(const Literals& literals, const Scalar& value, double fill) {
  Scalar condition = truth(true);
  for (const ir::tile::Literal& literal : literals) condition = conjoin(condition, literal.holds());
  return literals.empty() ? value : ir::select(condition, value, ir::constant(fill, value.dtype()));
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
    if (is_from_products(peeled.core.operand(1 - side)) && !ir::tile::reads_tiles(bias) && bias.uses(ir::tile::column))
      peeled.implied = {{ir::binary(Op::equal, bias, ir::constant(fill, bias.dtype())), false}};
  }
  return peeled;
}

std::optional<Factored> factor_term(const Scalar& term, const IsLate& is_late) { return Factoring(is_late).run(term); }

}  // namespace tensorc::compiler
