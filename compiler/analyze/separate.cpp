#include "compiler/analyze/separate.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;
using DependenceOf = std::function<Dependence(const Scalar&)>;

/// No more nodes than this are taken apart. Repeated squaring would give exponentially many factors.
constexpr int most_opened = 128;

/// Whether a cast changes a number only by rounding it.
bool only_rounds(const Scalar& cast) {
  return ir::is_complex(cast.dtype()) || (ir::is_float(cast.dtype()) && !ir::is_complex(cast.operand(0).dtype()));
}

class Separator {
 public:
  explicit Separator(const DependenceOf& dependence_of) : dependence_of_(dependence_of) {}

  Separated run(const Scalar& term) && {
    add_factor(term, false, {});
    return std::move(parts_);
  }

 private:
  /// Narrower integers may wrap, and then their differences do not add up.
  bool may_open(const Scalar& value) {
    return (ir::is_inexact(value.dtype()) || value.dtype() == DType::i64) && dependence_of_(value).on_both() &&
           ++opened_ <= most_opened;
  }

  bool is_fixed(const Scalar& value) const { return dependence_of_(value).on_neither(); }

  /// The mask that it takes off also goes to `around`.
  std::optional<Scalar> unmasked(const Scalar& value, double fill, Literals& around) {
    std::optional<Scalar> chosen = under_mask(value, fill, around);
    if (chosen) add_literals(parts_.masks, around);
    return chosen;
  }

  void add_factor(const Scalar& value, bool divides, const Literals& around) {
    if (!may_open(value) || !open_factor(value, divides, around)) parts_.factors.push_back({value, divides, around});
  }

  bool open_factor(const Scalar& value, bool divides, Literals around) {
    const auto add = [&](const Scalar& factor, bool inverts = false) {
      add_factor(factor, divides != inverts, around);
      return true;
    };
    switch (value.op()) {
      case Op::cast: return only_rounds(value) && ir::is_inexact(value.operand(0).dtype()) && add(value.operand(0));
      case Op::neg: return add(value.operand(0)) && add(ir::constant(-1.0, value.dtype()));
      case Op::mul:
      case Op::div: return add(value.operand(0)) && add(value.operand(1), value.op() == Op::div);
      case Op::select: {
        const std::optional<Scalar> chosen = divides ? std::nullopt : unmasked(value, 0, around);
        return chosen && add(*chosen);
      }
      case Op::exp: add_power(std::nullopt, value.operand(0), divides, around); return true;
      case Op::pow:
        if (!ir::is_inexact(value.dtype()) || !is_fixed(value.operand(0))) return false;
        add_power(value.operand(0), value.operand(1), divides, around);
        return true;
      default: return false;
    }
  }

  void add_power(const std::optional<Scalar>& base, const Scalar& exponent, bool divides, const Literals& around) {
    Separated::Power& power = parts_.powers.emplace_back(Separated::Power{base, {}, exponent, around});
    const Scalar rest = add_addends({exponent, divides ? -1.0 : 1.0, {}}, power.hidden_by);
    power.without_first = divides ? ir::unary(Op::neg, rest) : rest;
  }

  /// Adds them to the newest power, and returns the sum's value without those that depend on the first thing.
  Scalar add_addends(const Separated::Addend& sum, Literals& around) {
    if (const std::optional<Scalar> rest = may_open(sum.value) ? open_sum(sum, around) : std::nullopt) return *rest;
    parts_.powers.back().addends.push_back(sum);
    return dependence_of_(sum.value).on_first ? ir::zero(sum.value.dtype()) : sum.value;
  }

  std::optional<Scalar> open_sum(const Separated::Addend& sum, Literals& around) {
    const Scalar value = unrounded(sum.value);
    const Op op = value.op();
    const auto add = [&](const Scalar& part, double scale, Literals& masks) {
      return add_addends({part, sum.scale * scale, sum.weights}, masks);
    };
    if (op == Op::cast && only_rounds(value)) return ir::cast(add(value.operand(0), 1, around), value.dtype());
    if (op == Op::select) {
      const bool zeroes_the_term = sum.scale > 0 && sum.weights.empty() && !parts_.powers.back().base;
      const std::optional<Scalar> chosen =
          zeroes_the_term ? unmasked(value, -std::numeric_limits<double>::infinity(), around) : std::nullopt;
      return chosen ? std::optional(add(*chosen, 1, around)) : std::nullopt;
    }
    if (const std::optional<ConstantMultiple> multiple = as_multiple(value)) {
      const Scalar rest = add(multiple->rest, multiple->factor, around);
      return ir::binary(Op::mul, rest, ir::constant(multiple->factor, value.dtype()));
    }
    if (op == Op::add || op == Op::sub) {
      Literals around_one = around;
      const bool are_both_second =
          dependence_of_(value.operand(0)).on_second && dependence_of_(value.operand(1)).on_second;
      Literals& masks = are_both_second ? around_one : around;
      const Scalar first = add(value.operand(0), 1, masks);
      return ir::binary(op, first, add(value.operand(1), op == Op::add ? 1 : -1, masks));
    }
    if (op != Op::mul && op != Op::div) return std::nullopt;
    const int side = op == Op::mul && is_fixed(value.operand(0)) ? 0 : 1;
    if (!is_fixed(value.operand(side))) return std::nullopt;
    Separated::Addend weighted{value.operand(1 - side), sum.scale, sum.weights};
    weighted.weights.push_back(Separated::Factor{value.operand(side), op == Op::div, {}}.multiplier());
    return ir::binary(op, add_addends(weighted, around), value.operand(side));
  }

  const DependenceOf& dependence_of_;
  Separated parts_;
  int opened_ = 0;
};

}  // namespace

Scalar Separated::Factor::multiplier() const {
  return divides ? ir::binary(Op::div, ir::constant(1.0, value.dtype()), value) : value;
}

Separated separate(const Scalar& term, const DependenceOf& dependence_of) { return Separator(dependence_of).run(term); }

Scalar base_for(const Scalar& peak) {
  const Scalar infinity = ir::constant(std::numeric_limits<double>::infinity(), peak.dtype());
  return ir::select(ir::binary(Op::equal, ir::unary(Op::abs, peak), infinity), ir::zero(peak.dtype()), peak);
}

std::optional<ConstantMultiple> as_multiple(const Scalar& value) {
  if (value.op() == Op::neg) return ConstantMultiple{-1, value.operand(0)};
  for (const int side : {1, 0}) {
    const bool divides = value.op() == Op::div && side == 1;
    if ((value.op() != Op::mul && !divides) || value.operand(side).op() != Op::constant) continue;
    const std::complex<double> constant = ir::as_complex(value.operand(side).value());
    if (constant.imag() == 0 && std::isnormal(static_cast<float>(constant.real())))
      return ConstantMultiple{divides ? 1 / constant.real() : constant.real(), value.operand(1 - side)};
  }
  return std::nullopt;
}

Scalar unrounded(const Scalar& value) {
  const bool is_rounded = value.op() == Op::cast && value.operand(0).op() == Op::cast &&
                          ir::is_half(value.operand(0).dtype()) && value.operand(0).operand(0).dtype() == value.dtype();
  return is_rounded ? value.operand(0).operand(0) : value;
}

}  // namespace tensorc::compiler
