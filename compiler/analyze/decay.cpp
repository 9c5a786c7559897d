#include "compiler/analyze/decay.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <limits>
#include <utility>
#include <vector>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/implied.hpp"
#include "compiler/analyze/intricacy.hpp"
#include "compiler/analyze/separate.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using Addend = Separated::Addend;

/// No more of a factor than this is written out, and no deeper.
constexpr std::size_t most_nodes = 96;
constexpr int deepest_map = 16;

/// The least type that holds two inexact ones, and that arithmetic is done in.
DType computed_for(DType a, DType b) {
  const bool is_double = ir::real_type(a) == DType::f64 || ir::real_type(b) == DType::f64;
  if (ir::is_complex(a) || ir::is_complex(b)) return is_double ? DType::c128 : DType::c64;
  return is_double ? DType::f64 : DType::f32;
}

/// The index that a value is, in any type.
std::optional<Index> index_in(const Scalar& value) {
  if (value.op() == Op::index) return value.index();
  const bool is_exact = value.dtype() == DType::f32 || value.dtype() == DType::f64 || value.dtype() == DType::i64;
  if (value.op() == Op::cast && is_exact) return index_in(value.operand(0));
  if (is_constant(value, 0)) return 0;
  if (value.op() != Op::sub) return std::nullopt;
  const std::optional<Index> a = index_in(value.operand(0));
  const std::optional<Index> b = a ? index_in(value.operand(1)) : std::nullopt;
  return a && b ? std::optional(*a - *b) : std::nullopt;
}

/// abs(i - j) and maximum(i - j, 0) are i - j below the diagonal.
Scalar with_sign_settled(const Scalar& node, const ir::Facts& facts) {
  if (node.op() != Op::abs && node.op() != Op::maximum && node.op() != Op::minimum) return node;
  const Scalar& a = node.operand(0);
  const Scalar b = node.op() == Op::abs ? ir::unary(Op::neg, a) : node.operand(1);
  const std::optional<Index> x = index_in(a);
  const std::optional<Index> y = node.op() == Op::abs ? Index(0) : index_in(b);
  if (!x || !y) return node;
  if (facts.proves(*x - *y)) return node.op() == Op::minimum ? b : a;
  if (facts.proves(*y - *x)) return node.op() == Op::minimum ? a : b;
  return node;
}

class DecayFinder {
 public:
  DecayFinder(Contraction sum, const Slope& slope) : sum_(std::move(sum)), slope_(slope) {}

  std::optional<DecayedSum> run(const std::function<bool(const Definition&)>& may_expand) && {
    if (!separate_factors(may_expand) || !settle_masks()) return std::nullopt;
    for (const Scalar& factor : sum_.factors) note_type(factor);
    for (const Scalar& divisor : divisors_) note_type(divisor);
    for (const Separated::Power& power : powers_) {
      note_type(power.without_first);
      for (const Addend& addend : power.addends) note_type(addend.value);
    }
    Decay decay{number(1), number(1), std::nullopt};
    add_ratios(decay);
    if (!add_powers(decay)) return std::nullopt;
    const Scalar inside = ir::inequality(slope_index());
    sum_.conditions.push_back(inside);
    if (!decay.is_trivial() && !reads_stay_inside(masked(inside, decay.whole()), sum_.extents)) return std::nullopt;
    settle_type();
    auto [of_terms, of_results] = masks_by_side();
    const VariableSet summed = ~first_variables(sum_.rank);
    if ((where_all(of_results, truth(true), 0).variables() & summed) != 0) return std::nullopt;
    // The masks of one side also hide all of the other that no chosen element meets.
    const Scalar reaches_term = reaches_chosen(of_terms, slope_.term);
    const Scalar has_terms = where_all(of_results, reaches_term, 0);
    if (!decay.is_trivial()) decay.step = masked(at_other_row(reaches_term), decay.step);
    if (decay.exponent) decay.exponent->step = masked(at_other_row(reaches_term), decay.exponent->step);
    if (!of_results.empty()) add_literals(of_terms, {{reaches_chosen(of_results, slope_.result)}});
    apply_masks(of_terms, true, decay);
    apply_masks(of_results, false, decay);
    return DecayedSum{std::move(sum_), decay, has_terms};
  }

 private:
  Index slope_index() const {
    const std::vector<Index> variables = ir::axes_of(sum_.extents);
    return (variables[slope_.result] + slope_.offset - variables[slope_.term]) * slope_.sign;
  }

  ir::Facts facts() const {
    ir::Facts known{ir::Zone(sum_.extents)};
    known.assume(slope_index());
    return known;
  }

  Scalar written_out(Scalar factor) const {
    const ir::Facts known = facts();
    const auto open = [&](const Scalar& node) {
      const bool opens = node.op() == Op::load && slope_.ties(node) && node.tensor().kind() == Definition::Kind::map &&
                         !has_intricate_index(node);
      return opens ? ir::substitute(node.tensor().body(), node.subscripts()) : with_sign_settled(node, known);
    };
    for (int depth = 0; depth < deepest_map && ir::nodes_of(factor).size() <= most_nodes; ++depth) {
      const Scalar before = std::exchange(factor, simplify(ir::rewrite(factor, open), known));
      if (factor == before) break;
    }
    return factor;
  }

  /// Leaves only factors that do not tie the two variables.
  bool separate_factors(const std::function<bool(const Definition&)>& may_expand) {
    const auto dependence_of = [&](const Scalar& value) {
      return Dependence{value.uses(slope_.term), value.uses(slope_.result)};
    };
    for (std::size_t n = 0; n < sum_.factors.size(); ++n) {
      while (n < sum_.factors.size() && slope_.ties(sum_.factors[n])) {
        const std::optional<Definition> tensor = sum_.tensor_of(n);
        if (tensor && may_expand(*tensor) && sum_.expand(n)) continue;
        const Scalar factor = sum_.factors[n];
        const Separated parts = separate(written_out(factor), dependence_of);
        sum_.factors.erase(sum_.factors.begin() + static_cast<std::ptrdiff_t>(n));
        for (const Separated::Factor& part : parts.factors) {
          if (part.value == factor || (part.divides && slope_.ties(part.value))) return false;
          (part.divides ? divisors_ : sum_.factors).push_back(part.value);
        }
        powers_.insert(powers_.end(), parts.powers.begin(), parts.powers.end());
        add_literals(masks_, parts.masks);
        if (++separations_ > most_nodes) return false;
      }
    }
    return true;
  }

  bool settle_masks() {
    const ir::Facts known = facts();
    for (Scalar& condition : sum_.conditions)
      condition = slope_.ties(condition) ? simplify(condition, known) : condition;
    const auto ties = [&](const Scalar& value) { return slope_.ties(value); };
    return std::ranges::none_of(sum_.conditions, ties) &&
           std::ranges::none_of(masks_, ties, &ir::tile::Literal::condition);
  }

  void note_type(const Scalar& value) {
    if (ir::is_inexact(value.dtype())) wide_ = computed_for(wide_, value.dtype());
  }

  Scalar number(double value) const { return ir::constant(value, wide_); }

  /// The row's value u(i) at the row for which the term's variable stands.
  Scalar at_other_row(const Scalar& value) const {
    std::vector<Index> values = ir::axes_of(sum_.extents);
    values[slope_.result] = Index::axis(slope_.term, sum_.extents[slope_.result]);
    return ir::substitute(value, values);
  }

  /// Whether these are u(i) and u(j), where j may count from the edge of the mask.
  bool are_one_function(const Scalar& of_result, const Scalar& of_term) const {
    if (!of_result.uses(slope_.result) || of_result.uses(slope_.term) || of_term.uses(slope_.result)) return false;
    const std::array<Size, 3> shifts{0, slope_.offset, slope_.offset + slope_.sign};
    return std::ranges::any_of(shifts, [&](Size shift) {
      std::vector<Index> values = ir::axes_of(sum_.extents);
      values[slope_.term] = values[slope_.result] + shift;
      return ir::substitute(of_term, values) == of_result;
    });
  }

  /// Moves each u(i) / u(j), either way up, into the decay. Other divisors become factors.
  void add_ratios(Decay& decay) {
    const auto times_ratio = [&](const Scalar& product, const Scalar& a, const Scalar& b) {
      return ir::binary(Op::mul, product, ir::binary(Op::div, ir::cast(a, wide_), ir::cast(b, wide_)));
    };
    for (const Scalar& divisor : divisors_) {
      const auto dividend = std::ranges::find_if(sum_.factors, [&](const Scalar& factor) {
        return are_one_function(factor, divisor) || are_one_function(divisor, factor);
      });
      if (dividend == sum_.factors.end()) {
        // A reciprocal may be out of the range of f16.
        sum_.factors.push_back(
            Separated::Factor{ir::cast(divisor, ir::compute_type(divisor.dtype())), true, {}}.multiplier());
        continue;
      }
      decay.value = times_ratio(decay.value, *dividend, divisor);
      decay.step = dividend->uses(slope_.result) ? times_ratio(decay.step, *dividend, at_other_row(*dividend))
                                                 : times_ratio(decay.step, at_other_row(divisor), divisor);
      sum_.factors.erase(dividend);
    }
  }

  /// The addends of a power, by their parts in a decay.
  struct Sums {
    Scalar of_term;  ///< The differences u(i) - u(j), and all that does not use the result.
    Scalar step;
    Scalar of_result;
    std::vector<Addend> unpaired{};
  };

  void add_to(Scalar& sum, const Addend& like, const Scalar& value) const {
    Scalar product = ir::binary(Op::mul, ir::cast(value, wide_), number(like.scale));
    for (const Scalar& weight : like.weights) product = ir::binary(Op::mul, product, ir::cast(weight, wide_));
    sum = is_constant(sum, 0) ? product : ir::binary(Op::add, sum, product);
  }

  Scalar difference(const Scalar& a, const Scalar& b) const {
    const DType dtype = ir::is_inexact(a.dtype()) ? wide_ : DType::i64;
    return ir::binary(Op::sub, ir::cast(a, dtype), ir::cast(b, dtype));
  }

  /// Takes in an index that is a multiple of i - j, but for what uses neither.
  bool add_distance(Sums& sums, const Addend& addend) const {
    if (addend.value.op() != Op::index) return false;
    const std::vector<Index> axes = ir::axes_of(sum_.extents);
    const Size rate = addend.value.index().coefficient(slope_.result);
    const Index rest = addend.value.index() - (axes[slope_.result] - axes[slope_.term]) * rate;
    if (rest.uses(slope_.result) || rest.uses(slope_.term)) return false;
    add_to(sums.of_term, addend, addend.value);
    const Index other_row = Index::axis(slope_.term, sum_.extents[slope_.result]);
    add_to(sums.step, addend, ir::index_value((axes[slope_.result] - other_row) * rate));
    return true;
  }

  bool add_addends(Sums& sums, std::vector<Addend> addends) const {
    // The row's own come first, and each takes its partner along.
    std::ranges::stable_partition(addends, [&](const Addend& addend) { return addend.value.uses(slope_.result); });
    for (auto addend = addends.begin(); addend != addends.end(); ++addend) {
      const Scalar& value = addend->value;
      const auto partner = std::find_if(addend + 1, addends.end(), [&](const Addend& other) {
        return other.scale == -addend->scale && other.weights == addend->weights &&
               are_one_function(value, other.value);
      });
      if (slope_.ties(value)) {
        if (!add_distance(sums, *addend)) return false;
      } else if (partner != addends.end()) {
        add_to(sums.of_term, *addend, difference(value, partner->value));
        add_to(sums.step, *addend, difference(value, at_other_row(value)));
        addends.erase(partner);
      } else {
        add_to(value.uses(slope_.result) ? sums.of_result : sums.of_term, *addend, value);
        sums.unpaired.push_back(*addend);
      }
    }
    return true;
  }

  bool is_sided(const Addend& addend) const {
    return addend.value.uses(slope_.result) || addend.value.uses(slope_.term);
  }

  /// The two sides may cancel each other, so neither may have been rounded on its own.
  bool keeps_accuracy(const Sums& sums) const {
    const auto is_exact = [](const Addend& addend) {
      int exponent = 0;
      return addend.weights.empty() && std::abs(std::frexp(addend.scale, &exponent)) == 0.5;
    };
    const bool has_both_sides =
        sums.of_result.uses(slope_.result) &&
        std::ranges::any_of(sums.unpaired, [&](const Addend& addend) { return addend.value.uses(slope_.term); });
    return !has_both_sides || (sums.unpaired.size() == 2 && std::ranges::all_of(sums.unpaired, is_exact));
  }

  bool add_powers(Decay& decay) const {
    const Sums none{number(0), number(0), number(0)};
    const auto is_decay = [&](const Sums& sums) {
      return std::ranges::none_of(sums.unpaired, std::bind_front(&DecayFinder::is_sided, this));
    };
    const auto multiply = [&](const Sums& sums, const auto& raised) {
      decay.value = ir::binary(Op::mul, decay.value, raised(sums.of_term));
      decay.step = ir::binary(Op::mul, decay.step, raised(sums.step));
    };
    std::vector<Addend> of_exponentials;
    for (const Separated::Power& power : powers_) {
      Sums sums = none;
      if (!power.base) {
        of_exponentials.insert(of_exponentials.end(), power.addends.begin(), power.addends.end());
      } else if (add_addends(sums, power.addends) && is_decay(sums)) {
        multiply(sums, [&](const Scalar& x) { return ir::binary(Op::pow, ir::cast(*power.base, wide_), x); });
      } else {
        return false;
      }
    }
    Sums sums = none;
    if (!add_addends(sums, of_exponentials) || !keeps_accuracy(sums)) return false;
    if (!is_decay(sums)) {
      decay.exponent = {sums.of_term, sums.of_result, sums.step};
    } else if (!of_exponentials.empty()) {
      multiply(sums, [](const Scalar& x) { return ir::unary(Op::exp, x); });
    }
    return !decay.exponent || !ir::is_complex(wide_);
  }

  /// A factor that was rounded only as part of a product may be out of range on its own, unless the type is bf16.
  void settle_type() {
    const auto fits = [&](const Scalar& factor) {
      return factor.dtype() == sum_.dtype || computed_for(sum_.dtype, factor.dtype()) == sum_.dtype ||
             (sum_.dtype == DType::bf16 && factor.dtype() == DType::f32);
    };
    if (!std::ranges::all_of(sum_.factors, fits)) sum_.dtype = wide_;
    for (Scalar& factor : sum_.factors) factor = ir::cast(factor, sum_.dtype);
    sum_.factors.push_back(ir::constant(true, sum_.dtype));
  }

  std::pair<Literals, Literals> masks_by_side() const {
    std::pair<Literals, Literals> sides;
    for (const ir::tile::Literal& mask : masks_)
      (mask.condition.uses(slope_.term) ? sides.first : sides.second).push_back(mask);
    return sides;
  }

  /// Whether the slope holds for some value of one of its two variables that `masks` leave.
  Scalar reaches_chosen(const Literals& masks, int variable) const {
    if (masks.empty()) return truth(true);
    const Index own = Index::axis(variable, sum_.extents[variable]) * slope_index().coefficient(variable);
    const Scalar is_chosen = where_all(masks, truth(true), 0);
    const Scalar guard = implied_of(is_chosen.variables(), sum_.conditions, sum_.zone());
    const Scalar place = term_where(masked(guard, is_chosen), ir::index_value(own), Op::maximum);
    const VariableSet kept = place.variables() & first_variables(sum_.rank) & ~(VariableSet{1} << variable);
    std::vector<int> variables = members_of(kept);
    const ChosenAxes results(variables, sum_.extents);
    std::ranges::copy(members_of(place.variables() & ~kept), std::back_inserter(variables));
    const ChosenAxes all(variables, sum_.extents);
    const Sizes reduced(all.shape.begin() + std::ssize(results.shape), all.shape.end());
    const Definition farthest =
        Definition::reduce(sum_.name, results.shape, Op::maximum, reduced, ir::substitute(place, all.renaming));
    return ir::binary(Op::less_equal, ir::index_value(own - slope_index()),
                      ir::load(simplify(farthest), results.subscripts));
  }

  /// The masks of one side go on all that is of that side, and so hide the NaNs that they did.
  void apply_masks(const Literals& masks, bool is_on_term, Decay& decay) {
    if (masks.empty()) return;
    const auto is_hidden = [&](const Scalar& factor) {
      return factor.uses(slope_.term) == is_on_term && factor.op() != Op::constant;
    };
    if (std::ranges::none_of(sum_.factors, is_hidden))
      sum_.factors.push_back(where_all(masks, ir::constant(true, sum_.dtype), 0));
    for (Scalar& factor : sum_.factors) factor = is_hidden(factor) ? where_all(masks, factor, 0) : factor;
    if (is_on_term && decay.value.uses(slope_.term)) decay.value = where_all(masks, decay.value, 0);
    if (!decay.exponent) return;
    Scalar& addend = is_on_term ? decay.exponent->of_term : decay.exponent->of_result;
    addend = where_all(masks, addend, -std::numeric_limits<double>::infinity());
  }

  Contraction sum_;
  Slope slope_;
  DType wide_ = ir::compute_type(sum_.dtype);
  std::vector<Scalar> divisors_;
  std::vector<Separated::Power> powers_;
  Literals masks_;
  std::size_t separations_ = 0;
};

}  // namespace

std::optional<Slope> find_slope(const Contraction& sum, Size shortest) {
  const ir::Zone zone = sum.zone();
  for (int i = 0; i < sum.rank && !zone.empty(); ++i) {
    for (int j = sum.rank; j < zone.rank(); ++j) {
      const ir::Interval gap = zone.difference(j, i);
      const bool is_lower = !surely(gap.hi >= zone.range(j).hi - zone.range(i).lo);
      const bool is_upper = !surely(gap.lo <= zone.range(j).lo - zone.range(i).hi);
      if (is_lower != is_upper && std::min(typical(sum.extents[i]), typical(sum.extents[j])) >= typical(shortest))
        return Slope{i, j, is_lower ? 1 : -1, is_lower ? gap.hi : gap.lo};
    }
  }
  return std::nullopt;
}

bool Decay::is_trivial() const { return value.op() == Op::constant && !exponent; }

Scalar Decay::whole() const {
  if (!exponent) return value;
  return ir::binary(Op::mul, value, ir::unary(Op::exp, ir::binary(Op::add, exponent->of_term, exponent->of_result)));
}

std::optional<DecayedSum> as_decayed_sum(Contraction sum, const Slope& slope,
                                         const std::function<bool(const Definition&)>& may_expand) {
  return DecayFinder(std::move(sum), slope).run(may_expand);
}

}  // namespace tensorc::compiler
