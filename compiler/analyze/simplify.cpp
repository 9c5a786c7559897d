#include "compiler/analyze/simplify.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/order.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/scatter.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "kernels/fold.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Facts;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// The sides of this many selects are simplified with what their condition adds; the rest make do without.
constexpr int max_contexts = 64;

bool is_literal(const Scalar& scalar) { return scalar.op() == Op::constant; }

/// Whether this is where(condition on indices, x, constant).
bool is_mask(const Scalar& scalar) {
  return scalar.op() == Op::select && is_literal(scalar.operand(2)) && is_on_indices(scalar.operand(0));
}

/// Whether a select is to have `literal`, and not `other`, as the fill of its mask.
bool fills_better(const Scalar& literal, const Scalar& other) {
  return !is_literal(other) || (is_constant(literal, 0) && !is_constant(other, 0));
}

/// The index whose value this is exactly, in whatever type.
std::optional<Index> exact_index(const Scalar& scalar) {
  if (scalar.op() != Op::cast || scalar.operand(0).op() != Op::index) return kernels::as_index(scalar);
  constexpr std::int64_t exact_in_f32 = 1 << 24;
  const ir::Interval bounds = scalar.operand(0).index().bounds();
  const bool is_wide = scalar.dtype() == DType::i32 || scalar.dtype() == DType::f32 || scalar.dtype() == DType::f64;
  if (!is_wide || !ir::Interval{-exact_in_f32, exact_in_f32}.contains(bounds)) return std::nullopt;
  return scalar.operand(0).index();
}

/// Tensors of indices, once inlined, combine as the indices themselves do in index notation.
std::optional<Scalar> fold_indices(Op op, const Scalar& a, const Scalar& b) {
  const std::optional<Index> x = exact_index(a);
  const std::optional<Index> y = exact_index(b);
  if (!x || !y || (a.dtype() != DType::i64 && !ir::is_comparison(op))) return std::nullopt;
  if (op == Op::minimum || op == Op::maximum) {
    const ir::Interval gap = (*x - *y).bounds();
    if (surely(gap.lo >= 0)) return op == Op::maximum ? a : b;
    if (surely(gap.hi <= 0)) return op == Op::maximum ? b : a;
  }
  const Scalar folded = kernels::folded_binary(op, ir::index_value(*x), ir::index_value(*y));
  return folded.op() == Op::bit_not ? negate(folded.operand(0)) : folded;
}

Scalar fold(const Scalar& node);
Scalar fold(Op op, const Scalar& a, const Scalar& b) { return fold(ir::binary(op, a, b)); }

/// A comparison of an index with the `abs` of another, as one with that and its negation.
std::optional<Scalar> fold_distance(Op op, const Scalar& a, const Scalar& b) {
  const bool is_first = a.op() == Op::abs;
  const Scalar& distance = is_first ? a : b;
  if (!ir::is_comparison(op) || distance.op() != Op::abs) return std::nullopt;
  const std::optional<Index> x = exact_index(distance.operand(0));
  const std::optional<Index> limit = exact_index(is_first ? b : a);
  if (!x || !limit) return std::nullopt;
  const auto compared = [&](Op by, const Index& value) {
    return is_first ? fold(by, ir::index_value(value), ir::index_value(*limit))
                    : fold(by, ir::index_value(*limit), ir::index_value(value));
  };
  if (op == Op::less || op == Op::less_equal)
    return (is_first ? conjoin : disjoin)(compared(op, *x), compared(op, -*x));
  const Scalar equal =
      conjoin(all_hold(std::array{*limit}), disjoin(compared(Op::equal, *x), compared(Op::equal, -*x)));
  return op == Op::equal ? equal : negate(equal);
}

/// Whether two conditions on indices agree or differ is one too.
std::optional<Scalar> fold_agreement(Op op, const Scalar& a, const Scalar& b) {
  if ((op != Op::equal && op != Op::not_equal && op != Op::bit_xor) || a.dtype() != DType::boolean ||
      !is_on_indices(a) || !is_on_indices(b))
    return std::nullopt;
  const Scalar with_a = op == Op::equal ? b : negate(b);
  return disjoin(conjoin(a, with_a), conjoin(negate(a), negate(with_a)));
}

Scalar fold_select(const Scalar& condition, const Scalar& chosen, const Scalar& otherwise) {
  if (is_true(condition) || chosen == otherwise) return chosen;
  if (is_false(condition)) return otherwise;
  if (is_literal(chosen) && fills_better(chosen, otherwise) && is_on_indices(condition)) {
    return fold_select(negate(condition), otherwise, chosen);
  }
  if (is_false(otherwise) && is_on_indices(chosen) && is_on_indices(condition)) return conjoin(condition, chosen);
  if (is_mask(chosen) && chosen.operand(2) == otherwise && is_on_indices(condition)) {
    return ir::select(conjoin(condition, chosen.operand(0)), chosen.operand(1), otherwise);
  }
  return ir::select(condition, chosen, otherwise);
}

/// f(where(c, x, a), where(c, y, b)) is where(c, f(x, y), f(a, b)), which brings a mask out to where it can be seen.
std::optional<Scalar> lift_mask(const Scalar& node) {
  const auto mask = std::ranges::find_if(node.operands(), is_mask);
  if (mask == node.operands().end()) return std::nullopt;
  std::vector<Scalar> inside;
  std::vector<Scalar> outside;
  for (const Scalar& operand : node.operands()) {
    if (!is_literal(operand) && !(is_mask(operand) && operand.operand(0) == mask->operand(0))) return std::nullopt;
    inside.push_back(is_literal(operand) ? operand : operand.operand(1));
    outside.push_back(is_literal(operand) ? operand : operand.operand(2));
  }
  return fold_select(mask->operand(0), fold(ir::with_operands(node, inside)), fold(ir::with_operands(node, outside)));
}

Scalar repeated_product(const Scalar& base, int count) {
  std::optional<Scalar> power;
  Scalar square = base;
  for (int rest = count; rest > 0; rest /= 2) {
    if (rest % 2 != 0) power = power ? fold(Op::mul, *power, square) : square;
    square = ir::binary(Op::mul, square, square);
  }
  return power.value_or(ir::constant(true, base.dtype()));
}

/// Small multiples of a half take a product and a root. A negative one inverts first, and so cannot overflow early.
std::optional<Scalar> expand_float_power(const Scalar& base, double exponent) {
  constexpr double largest = 4;
  if (2 * exponent != std::floor(2 * exponent) || std::abs(exponent) > largest) return std::nullopt;
  const auto number = [&](double value) { return ir::constant(value, base.dtype()); };
  const auto whole_power = [&](const Scalar& x) {
    return repeated_product(exponent < 0 ? ir::binary(Op::div, number(1), x) : x, static_cast<int>(std::abs(exponent)));
  };
  if (exponent == std::floor(exponent)) return whole_power(base);
  // Unlike a root, a power takes -0 and -inf as if they were positive.
  constexpr double inf = std::numeric_limits<double>::infinity();
  const Scalar x =
      ir::select(ir::binary(Op::equal, base, number(-inf)), number(inf), ir::binary(Op::add, base, number(0)));
  return fold(Op::mul, whole_power(x), ir::unary(exponent < 0 ? Op::rsqrt : Op::sqrt, x));
}

/// Small powers are products, and that of a half is a root, as in NumPy.
std::optional<Scalar> expand_power(const Scalar& base, const Scalar& exponent) {
  constexpr double largest = 64;
  const DType dtype = base.dtype();
  if (is_constant(exponent, 0.5)) return ir::unary(Op::sqrt, base);
  const std::complex<double> value = ir::as_complex(exponent.value());
  if (ir::is_float(dtype)) return expand_float_power(base, value.real());
  if (value != std::floor(value.real()) || std::abs(value) > largest || (value.real() < 0 && ir::is_integer(dtype)))
    return std::nullopt;
  const Scalar power = repeated_product(base, static_cast<int>(std::abs(value)));
  return value.real() < 0 ? ir::binary(Op::div, ir::constant(true, dtype), power) : power;
}

Scalar fold_binary(const Scalar& node) {
  const Op op = node.op();
  Scalar a = node.operand(0);
  Scalar b = node.operand(1);
  if (node.dtype() == DType::boolean && op == Op::bit_and) return conjoin(a, b);
  if (node.dtype() == DType::boolean && op == Op::bit_or) return disjoin(a, b);
  if (ir::is_commutative(op) && precedes(b, a)) std::swap(a, b);
  if (const std::optional<Scalar> on_indices = fold_indices(op, a, b)) return *on_indices;
  if (const std::optional<Scalar> by_distance = fold_distance(op, a, b)) return *by_distance;
  if (const std::optional<Scalar> agreement = fold_agreement(op, a, b)) return *agreement;

  if ((op == Op::mul || op == Op::div) && is_constant(b, 1) && !ir::is_complex(a.dtype())) return a;
  if ((op == Op::add || op == Op::sub) && is_constant(b, 0) && ir::is_integer(a.dtype())) return a;
  if (op == Op::pow && is_literal(b)) return expand_power(a, b).value_or(node);
  return ir::with_operands(node, {a, b});
}

/// A gather at positions, such as those of a table of position embeddings, is a load.
Scalar fold_gather(const Scalar& gather) {
  std::vector<Index> subscripts;
  for (const Scalar& operand : gather.operands()) {
    const std::optional<Index> index = kernels::as_index(operand);
    if (!index || !ir::Interval{0, gather.tensor().shape()[subscripts.size()] - 1}.contains(index->bounds()))
      return gather;
    subscripts.push_back(*index);
  }
  return ir::load(gather.tensor(), std::move(subscripts));
}

/// Simplifies one node whose operands are simple already.
Scalar fold(const Scalar& node) {
  const Op op = node.op();
  if (op == Op::select) return fold_select(node.operand(0), node.operand(1), node.operand(2));
  if (op == Op::index && node.index().is_constant()) return ir::size_value(node.index().constant());
  if (ir::is_read(node)) {
    // Nothing can read an empty tensor, so such a read is never chosen.
    if (ir::element_count(node.tensor().shape()) == 0) return ir::zero(node.dtype());
    return op == Op::gather ? fold_gather(node) : node;
  }
  if (node.operands().empty() || op == Op::tuple) return node;

  const Scalar& first = node.operand(0);
  if (std::ranges::all_of(node.operands(), is_literal)) {
    const std::vector values{first.value(), node.operands().back().value()};
    return ir::constant(op == Op::cast ? values[0] : ir::evaluate(op, first.dtype(), values), node.dtype());
  }
  if (const std::optional<Scalar> lifted = lift_mask(node)) return *lifted;
  // What a cast has rounded to a type stays the same on a way through a wider one.
  if (op == Op::cast && ir::is_half(node.dtype()) && first.op() == Op::cast && first.dtype() == DType::f32 &&
      first.operand(0).op() == Op::cast && first.operand(0).dtype() == node.dtype() &&
      ir::is_float(first.operand(0).operand(0).dtype()))
    return first.operand(0);
  if (op == Op::cast && is_on_indices(first)) return masked(first, ir::constant(true, node.dtype()));
  if (op == Op::bit_not && node.dtype() == DType::boolean) return negate(first);
  if ((op == Op::neg || op == Op::conj) && first.op() == op) return first.operand(0);
  return ir::is_binary(op) ? fold_binary(node) : node;
}

/// Simplifies under one set of facts.
class Context {
 public:
  Context(Facts facts, int& contexts_left) : facts_(std::move(facts)), contexts_left_(contexts_left) {}

  Scalar visit(const Scalar& node) {
    if (const auto found = known_.find(node); found != known_.end()) return found->second;
    Scalar simple = simplified(node);
    known_.emplace(node, simple);
    return simple;
  }

 private:
  Scalar simplified(const Scalar& node) {
    if (node.op() == Op::inequality) {
      if (const std::optional<bool> settled = facts_.decide(node.index())) return truth(*settled);
      if (node.index().is_constant()) return truth(node.index().constant() >= 0);
      return ir::inequality(floor_div(node.index(), (node.index() - node.index().constant()).common_factor()));
    }
    if (node.op() == Op::select) {
      const Scalar condition = visit(node.operand(0));
      if (is_literal(condition)) return visit(node.operand(is_true(condition) ? 1 : 2));
      return fold_select(condition, side(node.operand(1), condition, true), side(node.operand(2), condition, false));
    }
    std::vector<Scalar> operands;
    for (const Scalar& operand : node.operands()) operands.push_back(visit(operand));
    const Scalar folded = fold(ir::with_operands(node, std::move(operands)));
    return folded.op() == Op::bit_and && folded.dtype() == DType::boolean ? without_redundancy(folded) : folded;
  }

  /// The facts, with the inequalities among `conditions`.
  Facts assuming(const std::vector<Scalar>& conditions) const {
    Facts facts = facts_;
    for (const Scalar& condition : conditions) {
      if (condition.op() == Op::inequality) facts.assume(condition.index());
    }
    return facts;
  }

  Scalar side(const Scalar& value, const Scalar& condition, bool chosen) {
    if (value.operands().empty() && value.op() != Op::inequality) return visit(value);
    if (--contexts_left_ < 0) return visit(value);
    return Context(assuming(conjuncts_of(chosen ? condition : negate(condition))), contexts_left_).visit(value);
  }

  Scalar without_redundancy(const Scalar& conjunction) const {
    std::vector<Scalar> kept = conjuncts_of(conjunction);
    if (kept.size() > max_contexts) return conjunction;
    if (assuming(kept).impossible()) return truth(false);
    std::ranges::sort(kept, precedes);
    for (std::size_t n = kept.size(); n-- > 0;) {
      const Scalar candidate = std::exchange(kept[n], truth(true));
      if (candidate.op() != Op::inequality || !assuming(kept).proves(candidate.index())) kept[n] = candidate;
    }
    Scalar all = truth(true);
    for (const Scalar& conjunct : kept) all = conjoin(all, conjunct);
    return all;
  }

  Facts facts_;
  int& contexts_left_;
  ir::NodeMap<Scalar, Scalar> known_;
};

/// The one value that a reduced variable can have where `zone` holds, if there is just one.
std::optional<Index> only_value(const ir::Zone& zone, int variable) {
  if (zone.range(variable).size() == 1) return zone.range(variable).lo;
  for (int other = 0; other < variable; ++other) {
    const ir::Interval gap = zone.difference(variable, other);
    if (gap.size() == 1) return Index::axis(other, zone.extents()[other]) + gap.lo;
  }
  return std::nullopt;
}

/// The result of a definition where `term` is its only one.
Scalar of_one_term(const Definition& definition, const Scalar& term) {
  if (!definition.carries_tuple()) return term;
  const ir::Combiner& combiner = definition.tuple_combiner();
  return ir::cast(combiner(combiner.identity, ir::components_of(term))[definition.component()], definition.dtype());
}

/// sum[k](where(k == i, f(k), 0)) is f(i).
Definition without_fixed_variables(const Definition& reduction) {
  const Sizes domain = reduction.domain();
  const ir::Zone zone = working_zone(reduction);
  std::vector<Index> values = ir::axes_of(reduction.shape());
  std::vector<Index> limits;
  Sizes kept;
  for (int variable = reduction.rank(); variable < std::ssize(domain); ++variable) {
    if (const std::optional<Index> value = zone.empty() ? std::nullopt : only_value(zone, variable)) {
      values.push_back(value->substitute(values));
      limits.insert(limits.end(), {values.back(), domain[variable] - 1 - values.back()});
    } else {
      values.push_back(Index::axis(reduction.rank() + static_cast<int>(kept.size()), domain[variable]));
      kept.push_back(domain[variable]);
    }
  }
  if (!kept.empty() && kept == reduction.reduced()) return reduction;
  const Scalar body = term_where(all_hold(limits), ir::substitute(reduction.body(), values), reduction);
  return simplify(kept.empty() ? Definition::map(reduction.name(), reduction.shape(), of_one_term(reduction, body))
                               : reduction.with_domain(reduction.shape(), kept, body));
}

/// A cast of where(c, x, constant) as a select.
Scalar with_casts_inside(const Scalar& value) {
  if (value.op() != Op::cast) return value;
  const Scalar inner = with_casts_inside(value.operand(0));
  if (inner.op() != Op::select || !is_literal(inner.operand(2))) return value;
  return ir::select(inner.operand(0), ir::cast(inner.operand(1), value.dtype()),
                    ir::constant(inner.operand(2).value(), value.dtype()));
}

/// sum[k](where(k == p[i], c[i], 0)) is c[i] wherever p[i] is a value of k, as in the sum of a one-hot row.
std::optional<Definition> without_search(const Definition& reduction) {
  const Scalar body = with_casts_inside(reduction.body());
  const int variable = reduction.rank();
  if (reduction.carries_tuple() || reduction.reduced().size() != 1 || body.op() != Op::select ||
      body.operand(0).op() != Op::equal || body.operand(1).uses(variable) ||
      body.operand(2) != ir::identity_term(reduction))
    return std::nullopt;
  const std::vector<Scalar>& sides = body.operand(0).operands();
  const Scalar& place = sides[sides[0].uses(variable) ? 1 : 0];
  const DType dtype = place.dtype();
  const Size count = reduction.reduced()[0];
  const Scalar searching = ir::cast(ir::index_value(Index::axis(variable, count)), dtype);
  if (place.uses(variable) || std::ranges::count(sides, searching) == 0 || !ir::is_integer(dtype) ||
      !kernels::range_of(dtype).contains(upper_bound(count)))
    return std::nullopt;
  const Scalar is_found = ir::binary(Op::bit_and, ir::binary(Op::less_equal, ir::zero(dtype), place),
                                     ir::binary(Op::less, place, ir::size_value(count, dtype)));
  return Definition::map(reduction.name(), reduction.shape(), ir::select(is_found, body.operand(1), body.operand(2)));
}

}  // namespace

Scalar simplify(const Scalar& scalar, const Facts& facts) {
  int contexts_left = max_contexts;
  return Context(facts, contexts_left).visit(scalar);
}

Definition simplify(const Definition& definition) {
  const ir::Zone domain(definition.domain());
  const Scalar identity = ir::identity_term(definition);
  const auto without_terms = [&] {
    const Scalar& value = definition.carries_tuple() ? identity.operand(definition.component()) : identity;
    return Definition::map(definition.name(), definition.shape(), ir::constant(value.value(), definition.dtype()));
  };
  if (domain.empty() || ir::element_count(definition.shape()) == 0) return without_terms();

  Definition simple = definition.with_body(simplify(definition.body(), Facts(domain)));
  if (simple.is_scatter() && !ir::has_span(simple) && simple.body().operand(0) == identity) return without_terms();
  if (simple.kind() == Definition::Kind::map || simple.is_call() || simple.is_scatter()) return simple;
  if (simple.body() == identity) return without_terms();
  if (simple.kind() != Definition::Kind::scan) {
    const std::optional<Definition> found = without_search(simple);
    return found ? *found : without_fixed_variables(simple);
  }
  if (upper_bound(simple.shape()[simple.scan_axis()]) > 1) return simple;
  return Definition::map(simple.name(), simple.shape(), of_one_term(simple, simple.body()));
}

}  // namespace tensorc::compiler
