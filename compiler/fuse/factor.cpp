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

/// Whether a literal may read outside a tensor, unless others guard it.
bool needs_guard(const ir::tile::Literal& literal) {
  return std::ranges::any_of(ir::nodes_of(literal.condition), [](const Scalar& node) {
    for (int axis = 0; node.op() == Op::load && axis < node.tensor().rank(); ++axis) {
      const ir::Interval reached = node.subscripts()[axis].bounds();
      if (reached.lo < 0 || reached.hi >= node.tensor().shape()[axis]) return true;
    }
    return node.op() == Op::gather;
  });
}

class Factoring {
 public:
  explicit Factoring(const IsLate& is_late) : is_late_(is_late) {}

  std::optional<Factored> run(const Scalar& term) && {
    return add_factor(term, {}, true) ? std::optional(std::move(factored_)) : std::nullopt;
  }

 private:
  /// The mask that it takes off also goes to `around`.
  std::optional<Scalar> unmasked(const Scalar& value, double fill, Literals& around) {
    if (value.op() != Op::select || is_late_(value.operand(0))) return std::nullopt;
    std::optional<Scalar> chosen = under_mask(value, fill, around);
    add_literals(factored_.masks, around);
    return chosen;
  }

  bool add_factor(const Scalar& given, Literals around, bool is_whole_term = false) {
    const Scalar value = unrounded(given);
    const bool must_split = is_late_(given) && given.uses(ir::tile::column);
    if (const std::optional<Scalar> chosen = must_split || is_whole_term ? unmasked(value, 0, around) : std::nullopt)
      return add_factor(*chosen, around, is_whole_term);
    if (!must_split) {
      if (is_late_(given)) {
        factored_.late.push_back({given, around});
      } else {
        factored_.early.push_back(is_whole_term ? value : given);
      }
      return true;
    }
    const Scalar one = ir::constant(1.0, value.dtype());
    const auto add = [&](const Scalar& factor) { return add_factor(factor, around); };
    switch (value.op()) {
      case Op::mul: return add(value.operand(0)) && add(value.operand(1));
      case Op::neg: return add(value.operand(0)) && add(ir::unary(Op::neg, one));
      case Op::div:
        return !(is_late_(value.operand(1)) && value.operand(1).uses(ir::tile::column)) && add(value.operand(0)) &&
               add(ir::binary(Op::div, one, value.operand(1)));
      case Op::exp: return !factored_.exponential && add_exponential(value.operand(0), around);
      default: return false;
    }
  }

  bool add_exponential(const Scalar& argument, Literals around) {
    const std::optional<Scalar> shift = without_columns(argument, 1, around);
    if (!shift || parts_.empty()) return false;
    const double rate = std::abs(parts_.front().factor);
    std::optional<Scalar> exponent;
    for (const auto& [factor, part] : parts_) {
      const Scalar scaled =
          factor == rate ? part : ir::binary(Op::mul, part, ir::constant(factor / rate, part.dtype()));
      exponent = exponent ? ir::binary(Op::add, *exponent, scaled) : scaled;
    }
    factored_.exponential = {peel(exponent.value(), minus_infinity), rate, *shift, around};
    return true;
  }

  /// A sum with zeros in place of its early terms that use the column. They go to `parts_`, times `factor`. It keeps
  /// its form, so that it cancels the greatest of them exactly. The masks that cover all its late terms go to `around`.
  std::optional<Scalar> without_columns(const Scalar& given, double factor, Literals& around) {
    if (!given.uses(ir::tile::column)) return given;
    if (!is_late_(given)) {
      parts_.push_back({factor, given});
      return ir::zero(given.dtype());
    }
    const Scalar value = unrounded(given);
    if (const std::optional<Scalar> chosen = factor > 0 ? unmasked(value, minus_infinity, around) : std::nullopt)
      return without_columns(*chosen, factor, around);
    if (const std::optional<ConstantMultiple> multiple = as_multiple(value)) {
      const std::optional<Scalar> rest = without_columns(multiple->rest, factor * multiple->factor, around);
      return rest ? std::optional(ir::binary(Op::mul, *rest, ir::constant(multiple->factor, value.dtype()))) : rest;
    }
    if (value.op() != Op::add && value.op() != Op::sub) return std::nullopt;
    Literals around_one = around;
    Literals& masks = std::ranges::all_of(value.operands(), std::cref(is_late_)) ? around_one : around;
    const std::optional<Scalar> first = without_columns(value.operand(0), factor, masks);
    const std::optional<Scalar> second =
        without_columns(value.operand(1), value.op() == Op::add ? factor : -factor, masks);
    return first && second ? std::optional(ir::binary(value.op(), *first, *second)) : std::nullopt;
  }

  const IsLate& is_late_;
  Factored factored_;
  std::vector<ConstantMultiple> parts_;
};

}  // namespace

void add_literals(Literals& literals, const Literals& more) {
  for (const ir::tile::Literal& literal : more) {
    if (std::ranges::count(literals, literal) == 0) literals.push_back(literal);
  }
  const auto guarded = std::ranges::stable_partition(literals, std::not_fn(needs_guard));
  // The order of forms does not change with the extents, and so neither does the kernel.
  std::ranges::sort(literals.begin(), guarded.begin(), {}, [](const ir::tile::Literal& literal) {
    return std::tuple(literal.condition.form(), literal.condition.digest(), literal.truth);
  });
}

Scalar where_all(const Literals& literals, const Scalar& value, double fill) {
  const Scalar otherwise = ir::constant(fill, value.dtype());
  const auto guarded = std::ranges::find_if(literals, needs_guard);
  Scalar chosen = value;
  for (auto literal = literals.end(); literal != guarded;) chosen = ir::select((--literal)->holds(), chosen, otherwise);
  Scalar condition = truth(true);
  for (auto literal = literals.begin(); literal != guarded; ++literal) condition = conjoin(condition, literal->holds());
  return guarded == literals.begin() ? chosen : ir::select(condition, chosen, otherwise);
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
