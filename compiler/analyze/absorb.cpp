#include "compiler/analyze/absorb.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/unions.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;
using ir::Zone;
using Nans = std::vector<HiddenNan>;

/// A value with more exceptions than this, or longer ones, gives up its mask. That keeps a long program's work linear.
constexpr std::size_t most_nans = 8;
constexpr std::size_t most_nan_nodes = 100;

double number_of(Filler fill) { return fill == Filler::zero ? 0 : -std::numeric_limits<double>::infinity(); }

bool is_filler(const Scalar& value, Filler fill) {
  return is_constant(value, number_of(fill)) && (fill == Filler::zero || ir::is_float(value.dtype()));
}

/// The side of a select that is this fill, with its own sign of zero.
std::optional<Scalar> filler_in(const Scalar& value, Filler fill) {
  for (const int side : {2, 1}) {
    if (value.op() == Op::select && is_filler(value.operand(side), fill)) return value.operand(side);
  }
  return std::nullopt;
}

Guarded split_mask(const Scalar& value, Filler fill) {
  const std::optional<Scalar> filler = filler_in(value, fill);
  return filler ? split_guard(value, filler->value()) : Guarded{truth(true), value};
}

/// A condition on indices, outside which the masked form is zero.
Scalar support_of(const Absorbed& x) {
  return is_constant(x.masked, 0) ? truth(false) : conjoin(split_mask(x.masked, Filler::zero).condition, x.within);
}

/// The product of two factors of a term.
Scalar term_product(const Scalar& left, const Scalar& right) {
  const Guarded a = split_mask(left, Filler::zero);
  const Guarded b = split_mask(right, Filler::zero);
  if (is_constant(a.value, 0) || is_constant(b.value, 0)) return ir::zero(left.dtype());
  return masked(conjoin(a.condition, b.condition), ir::binary(Op::mul, a.value, b.value));
}

/// The multiplications that join the factors of a sum's terms, and do nothing else.
ir::NodeSet<Scalar> products_in_terms(const Definition& definition) {
  if (definition.kind() != Definition::Kind::reduce || definition.combiner() != Op::add) return {};
  const std::vector<Scalar> nodes = ir::nodes_of(definition.body());
  ir::NodeSet<Scalar> products;
  ir::NodeSet<Scalar> deeper;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const Op op = node->op();
    const bool is_term = !deeper.contains(*node);
    if (is_term && op == Op::mul) products.insert(*node);
    for (int n = 0; n < std::ssize(node->operands()); ++n) {
      const bool is_factor = op == Op::mul || op == Op::neg || op == Op::cast || op == Op::conj ||
                             (op == Op::div && n == 0) || (op == Op::select && n > 0);
      if (!is_term || !is_factor) deeper.insert(node->operand(n));
    }
  }
  return products;
}

/// Whether an op that takes one fill to another also keeps inf and NaN from becoming finite.
bool keeps_showing(const Scalar& node) {
  constexpr std::array ops{Op::cast, Op::neg, Op::abs, Op::conj, Op::sqrt, Op::exp, Op::log, Op::add, Op::sub, Op::mul};
  return std::ranges::count(ops, node.op()) > 0 || (node.op() == Op::div && node.operand(1).op() == Op::constant);
}

/// A bound on the magnitude of a value that only selects, adds and multiplies constants, as a stencil's matrix does.
/// For any other, or once `nodes_left` have been looked at, it is inf.
double bound_on(const Scalar& value, int& nodes_left) {
  constexpr double unbounded = std::numeric_limits<double>::infinity();
  if (--nodes_left < 0) return unbounded;
  const auto of = [&](int n) { return bound_on(value.operand(n), nodes_left); };
  switch (value.op()) {
    case Op::constant: return std::fmin(std::abs(ir::as_complex(value.value())), unbounded);
    case Op::load:
      return value.tensor().kind() == Definition::Kind::map ? bound_on(value.tensor().body(), nodes_left) : unbounded;
    case Op::select: return std::max(of(1), of(2));
    case Op::neg: return of(0);
    case Op::add:
    case Op::sub: return of(0) + of(1);
    case Op::mul: return std::max(of(0), 1.0) * std::max(of(1), 1.0);
    default: return unbounded;
  }
}

bool is_surely_finite(const Scalar& value) {
  int nodes_left = most_nan_nodes;
  return bound_on(value, nodes_left) <= (value.dtype() == DType::f16 ? 0x1p15 : 0x1p100);
}

/// Adds those of `more`, which are shown only where `shown` holds too.
void add_nans(Nans& nans, const Nans& more, const Scalar& shown) {
  for (HiddenNan nan : more) {
    nan.shown = conjoin(nan.shown, shown);
    if (std::ranges::count(nans, nan) == 0) nans.push_back(std::move(nan));
  }
}

class Absorber {
 public:
  Absorber(const Definition& definition, const HiddenProducts& products)
      : domain_(definition.domain()),
        everywhere_(Zone(domain_)),
        products_(products),
        term_products_(products_in_terms(definition)) {}

  Absorbed run(const Scalar& body, const std::function<Absorbed(const Scalar&)>& read) && {
    for (const Scalar& node : ir::nodes_of(body)) {
      Absorbed value = node.op() == Op::load ? read(node) : visit(node);
      const auto is_long = [](const HiddenNan& nan) { return ir::nodes_of(nan.when).size() > most_nan_nodes; };
      if (value.nans.empty()) value.exact = value.masked;
      if (value.nans.size() > most_nans || std::ranges::any_of(value.nans, is_long))
        value = Absorbed::plain(value.exact);
      values_.emplace(node, std::move(value));
    }
    return values_.at(body);
  }

 private:
  const Absorbed& operand(const Scalar& node, int n) const { return values_.at(node.operand(n)); }

  Scalar rebuilt(const Scalar& node, Scalar Absorbed::* form) const {
    std::vector<Scalar> operands;
    for (const Scalar& each : node.operands()) operands.push_back(values_.at(each).*form);
    return ir::with_operands(node, std::move(operands));
  }

  Absorbed visit(const Scalar& node) const {
    const Op op = node.op();
    std::optional<Absorbed> found;
    if (term_products_.contains(node)) return of_term(node);
    if (op == Op::select) found = of_choice(node);
    if (op == Op::cast || ir::is_unary(op) || ir::is_binary(op)) found = through_function(node);
    if (!found && (op == Op::mul || op == Op::div)) found = absorbing(node, Filler::zero);
    if (!found && (op == Op::add || op == Op::sub)) found = absorbing(node, Filler::minus_infinity);
    if (!found && (op == Op::add || op == Op::sub || op == Op::minimum || op == Op::maximum)) found = in_hull(node);
    return found ? *found : Absorbed::plain(rebuilt(node, &Absorbed::exact));
  }

  Absorbed of_term(const Scalar& node) const {
    const Absorbed& a = operand(node, 0);
    const Absorbed& b = operand(node, 1);
    Absorbed product{term_product(a.exact, b.exact), term_product(a.masked, b.masked), a.nans,
                     conjoin(a.within, b.within)};
    add_nans(product.nans, b.nans, truth(true));
    return product;
  }

  /// f(where(c, x, fill)) is where(c, f(x), f(fill)). Any other operand must be a constant.
  std::optional<Absorbed> through_function(const Scalar& node) const {
    const int side = node.operand(0).op() == Op::constant ? static_cast<int>(node.operands().size()) - 1 : 0;
    if (ir::is_binary(node.op()) && node.operand(1 - side).op() != Op::constant) return std::nullopt;
    const Absorbed& x = operand(node, side);
    const auto applied_to = [&](const Scalar& value) {
      std::vector<Scalar> operands = node.operands();
      operands[side] = value;
      return ir::with_operands(node, std::move(operands));
    };
    const bool keeps_union =
        !is_true(x.within) && is_constant(simplify(applied_to(ir::zero(x.masked.dtype())), everywhere_), 0);
    const Scalar within = keeps_union ? x.within : truth(true);
    const auto carrying_nans = [&](const Scalar& masked) -> std::optional<Absorbed> {
      if (!x.nans.empty() && !ir::is_inexact(node.dtype())) return std::nullopt;
      Absorbed result{applied_to(x.exact), masked, {}, within};
      add_nans(result.nans, x.nans, truth(keeps_showing(node)));
      return result;
    };
    for (const Filler fill : {Filler::zero, Filler::minus_infinity}) {
      const Guarded inner = split_mask(x.masked, fill);
      const std::optional<Scalar> before = filler_in(x.masked, fill);
      if (!before || is_true(inner.condition)) continue;
      const Scalar filler = simplify(applied_to(*before), everywhere_);
      if (!is_filler(filler, Filler::zero) && !is_filler(filler, Filler::minus_infinity)) continue;
      return carrying_nans(ir::select(inner.condition, applied_to(inner.value), filler));
    }
    return keeps_union && is_worth_keeping(x) ? carrying_nans(applied_to(x.masked)) : std::nullopt;
  }

  /// A mask of -inf counts only by its zone, as that of a maximum does, so that the two agree on which rows have terms.
  Guarded mask_of(const Absorbed& x, Filler fill) const {
    Guarded mask = split_mask(fill == Filler::zero ? x.thinly_masked(domain_).value_or(x.masked) : x.masked, fill);
    if (fill != Filler::zero && !is_true(mask.condition))
      mask = {lies_in(zone_of(mask.condition, domain_), ir::axes_of(domain_)), x.masked};
    return is_true(mask.condition) ? Guarded{truth(true), x.exact} : mask;
  }

  std::optional<Absorbed> absorbing(const Scalar& node, Filler fill) const {
    const Op op = node.op();
    const Absorbed& second = operand(node, 1);
    const std::array sides{mask_of(operand(node, 0), fill),
                           ir::is_commutative(op) ? mask_of(second, fill) : Guarded{truth(true), second.exact}};
    const Scalar inside = conjoin(sides[0].condition, sides[1].condition);
    if (is_true(inside)) return std::nullopt;

    const Scalar filler = ir::constant(number_of(fill), node.dtype());
    Nans nans;
    bool hides_product = false;
    for (const int side : {0, 1}) {
      if (is_true(sides[side].condition)) continue;
      add_nans(nans, operand(node, side).nans, inside);
      const Guarded& other = sides[1 - side];
      if (op == Op::mul && is_surely_finite(other.value)) continue;
      const Scalar where = conjoin(negate(sides[side].condition), other.condition);
      if (!ir::is_inexact(node.dtype()) || ir::cases_where(where, true, everywhere_).empty()) continue;
      const std::optional<Scalar> stand_in = products_.stand_in_for(other.value, sides[side].condition.variables());
      hides_product = hides_product || stand_in.has_value();
      const Scalar outside =
          stand_in && op == Op::div ? *stand_in : ir::binary(op, filler, stand_in.value_or(other.value));
      const Scalar when = simplify(ir::unary(Op::isnan, outside), everywhere_);
      if (!is_false(when)) add_nans(nans, {{where, when, inside}}, inside);
    }
    const Scalar result = ir::select(inside, ir::binary(op, sides[0].value, sides[1].value), filler);
    return hides_product ? Absorbed::from(result, nans) : Absorbed{rebuilt(node, &Absorbed::exact), result, nans};
  }

  /// These ops give zero where both operands are.
  std::optional<Absorbed> in_hull(const Scalar& node) const {
    const Zone zone = hull(unfilled_zone(operand(node, 0).masked, Filler::zero, domain_),
                           unfilled_zone(operand(node, 1).masked, Filler::zero, domain_));
    Absorbed result{rebuilt(node, &Absorbed::exact),
                    filled_outside(zone, ir::axes_of(domain_), rebuilt(node, &Absorbed::masked), Filler::zero)};
    result.within = disjoin(support_of(operand(node, 0)), support_of(operand(node, 1)));
    for (const int side : {0, 1}) add_nans(result.nans, operand(node, side).nans, truth(keeps_showing(node)));
    return !zone.is_whole() || is_worth_keeping(result) ? std::optional(result) : std::nullopt;
  }

  /// For a value with no mask. Its NaNs cost a search, which only a thin union makes up for.
  bool is_worth_keeping(const Absorbed& x) const {
    return !is_true(x.within) && (x.nans.empty() || x.thinly_masked(domain_));
  }

  std::optional<Absorbed> of_choice(const Scalar& node) const {
    const Scalar& condition = operand(node, 0).exact;
    Absorbed result{rebuilt(node, &Absorbed::exact),
                    ir::select(condition, operand(node, 1).masked, operand(node, 2).masked)};
    result.within = truth(false);
    for (const bool is_chosen : {true, false}) {
      const Scalar reached = implied_on_indices(condition, is_chosen);
      result.within = disjoin(result.within, conjoin(reached, support_of(operand(node, is_chosen ? 1 : 2))));
      for (HiddenNan nan : operand(node, is_chosen ? 1 : 2).nans) {
        nan.where = conjoin(reached, nan.where);
        if (!is_on_indices(condition)) nan.when = masked(is_chosen ? condition : negate(condition), nan.when);
        if (ir::cases_where(nan.where, true, everywhere_).empty()) continue;
        add_nans(result.nans, {nan}, is_on_indices(condition) ? reached : truth(false));
      }
    }
    if (is_true(support_of(operand(node, 1))) && is_true(support_of(operand(node, 2)))) result.within = truth(true);
    // A plain mask says it all.
    if (is_on_indices(condition) && filler_in(result.masked, Filler::zero))
      result.within = operand(node, is_constant(result.masked.operand(2), 0) ? 1 : 2).within;
    for (const Filler fill : {Filler::zero, Filler::minus_infinity}) {
      const Zone chosen = unfilled_zone(operand(node, 1).masked, fill, domain_);
      const Zone otherwise = unfilled_zone(operand(node, 2).masked, fill, domain_);
      if (chosen.is_whole() && otherwise.is_whole()) continue;
      const Zone zone = otherwise.empty() && is_on_indices(condition)
                            ? chosen
                            : hull(intersect(zone_of(condition, domain_), chosen),
                                   intersect(zone_of(negate(condition), domain_), otherwise));
      result.masked = filled_outside(zone, ir::axes_of(domain_), result.masked, fill);
      if (!unfilled_zone(result.masked, fill, domain_).is_whole()) return result;
    }
    const bool is_masked = split_mask(result.masked, Filler::zero).value != result.masked;
    return is_masked || is_worth_keeping(result) ? std::optional(result) : std::nullopt;
  }

  Sizes domain_;
  ir::Facts everywhere_;
  const HiddenProducts& products_;
  ir::NodeSet<Scalar> term_products_;
  ir::NodeMap<Scalar, Absorbed> values_;
};

}  // namespace

std::optional<Scalar> Absorbed::thinly_masked(const Sizes& domain) const {
  if (is_true(within)) return std::nullopt;
  const Scalar mask = split_mask(masked, Filler::zero).condition;
  const std::optional<Union> found = thin_union(conjoin(mask, within), zone_of(mask, domain));
  return found ? std::optional(compiler::masked(within, masked)) : std::nullopt;
}

Absorbed Absorbed::from(const Scalar& masked, Nans nans) {
  Scalar exact = masked;
  for (const HiddenNan& nan : nans) {
    exact = ir::select(compiler::masked(nan.where, nan.when),
                       ir::constant(std::numeric_limits<double>::quiet_NaN(), masked.dtype()), exact);
  }
  return {exact, masked, std::move(nans)};
}

Zone unfilled_zone(const Scalar& value, Filler fill, const Sizes& domain) {
  return is_filler(value, fill) ? Zone::nothing(domain) : zone_of(split_mask(value, fill).condition, domain);
}

Scalar filled_outside(const Zone& zone, std::span<const ir::Index> subscripts, const Scalar& value, Filler fill) {
  const Scalar inside = lies_in(zone, subscripts);
  const Scalar filler = ir::constant(number_of(fill), value.dtype());
  return is_true(inside) ? value : is_false(inside) ? filler : ir::select(inside, value, filler);
}

bool is_sum_of_products(const Definition& definition) {
  return std::ranges::any_of(products_in_terms(definition), [](const Scalar& product) {
    return std::ranges::count(product.operands(), Op::constant, &Scalar::op) == 0;
  });
}

Absorbed absorb(const Definition& definition, const std::function<Absorbed(const Scalar&)>& read,
                const HiddenProducts& products) {
  return Absorber(definition, products).run(definition.body(), read);
}

}  // namespace tensorc::compiler
