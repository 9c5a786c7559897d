#include "compiler/rewrite/chunk.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/decay.hpp"
#include "compiler/analyze/implied.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/rewrite/order.hpp"
#include "ir/tensor/standard_combiners.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

constexpr std::array<std::int64_t, 5> chunk_lengths{32, 64, 128, 256, 512};

/// The mask `sign * (term - result - offset) <= 0`, between an axis of a sum and a variable that it runs over.
struct Slope {
  int result;
  int term;
  int sign;  ///< 1 for a lower triangle, and -1 for an upper one.
  std::int64_t offset;

  bool ties(const Scalar& value) const { return value.uses(result) && value.uses(term); }
};

/// The first pair of long variables whose difference the zone bounds on just one side.
std::optional<Slope> find_slope(const Contraction& sum) {
  const ir::Zone zone = sum.zone();
  for (int i = 0; i < sum.rank && !zone.empty(); ++i) {
    for (int j = sum.rank; j < zone.rank(); ++j) {
      const ir::Interval gap = zone.difference(j, i);
      const bool is_lower = gap.hi < zone.range(j).hi - zone.range(i).lo;
      const bool is_upper = gap.lo > zone.range(j).lo - zone.range(i).hi;
      if (is_lower != is_upper && std::min(sum.extents[i], sum.extents[j]) >= 2 * chunk_lengths.front())
        return Slope{i, j, is_lower ? 1 : -1, is_lower ? gap.hi : gap.lo};
    }
  }
  return std::nullopt;
}

/// Opens up the factors that have both variables, until only the slope and decays tie them. Returns the decays.
std::optional<std::vector<Scalar>> untie(Contraction& sum, const Slope& slope, const IsFree& is_free) {
  const auto inside = [&] {
    const std::vector<Index> variables = ir::axes_of(sum.extents);
    return (variables[slope.result] + slope.offset - variables[slope.term]) * slope.sign;
  };
  const auto facts = [&] {
    ir::Facts known{ir::Zone(sum.extents)};
    known.assume(inside());
    return known;
  };
  // Only along the diagonal is each chunk's edge both a result and a term.
  const bool may_decay = slope.offset == 0 || slope.offset == -slope.sign;
  std::vector<Scalar> decays;
  for (std::size_t factor = 0; factor < sum.factors.size(); ++factor) {
    while (factor < sum.factors.size() && slope.ties(sum.factors[factor])) {
      const std::optional<Definition> tensor = sum.tensor_of(factor);
      if (tensor && is_free(*tensor) && sum.expand(factor)) continue;
      const std::optional<Scalar> decay =
          may_decay ? as_decay(sum.factors[factor], slope.result, slope.term, facts()) : std::nullopt;
      if (!decay) return std::nullopt;
      decays.push_back(sum.factors[factor] = *decay);
      break;
    }
  }
  const auto ties = [&](const Scalar& value) { return slope.ties(value); };
  for (Scalar& condition : sum.conditions) condition = ties(condition) ? simplify(condition, facts()) : condition;
  if (std::ranges::any_of(sum.conditions, ties)) return std::nullopt;
  sum.conditions.push_back(ir::inequality(inside()));
  return decays;
}

/// The factors and conditions that `keeps` accepts.
template <typename Keeps>
Contraction part_of(Contraction sum, const Keeps& keeps) {
  for (std::vector<Scalar>* values : {&sum.factors, &sum.conditions}) std::erase_if(*values, std::not_fn(keeps));
  return sum;
}

/// Whether states take at most half the multiplications that pairs do. A decay adds passes over both sides that
/// estimates do not see, so it needs that margin.
bool halves_the_work(const Contraction& whole, const Slope& slope, const Contraction& result_side) {
  const VariableSet axes = first_variables(whole.rank);
  const double depth = points_in(whole.extents, ~axes & ~(VariableSet{1} << slope.term));
  const double width =
      points_in(whole.extents, axes & ~result_side.body().variables() & ~(VariableSet{1} << slope.result));
  return 2 * (2 * depth * width) <= static_cast<double>(whole.extents[slope.term]) / 2 * (depth + width);
}

class Chunker {
 public:
  Chunker(const Contraction& whole, const Slope& slope, const std::vector<Scalar>& decays, std::int64_t length,
          const CostModel& cost)
      : whole_(whole),
        slope_(slope),
        decays_(decays),
        length_(length),
        cost_(cost),
        // An edge just beside the diagonal still lies within the chunks on it, and those need no padding.
        shift_(slope.offset == -slope.sign ? 0 : slope.offset),
        chunks_(ir::ceil_div(whole.extents[slope.result], length)),
        lead_(slope.sign > 0 ? std::max<std::int64_t>(ir::ceil_div(shift_, length), 0) : 0),
        states_(slope.sign > 0 ? lead_ + chunks_
                               : std::max(chunks_, ir::ceil_div(whole.extents[slope.term] - shift_, length))) {}

  Definition run(const Contraction& result_side, const Contraction& term_side) {
    std::vector<Index> subscripts = ir::axes_of(shape());
    const Index position = subscripts[slope_.result];
    subscripts[slope_.result] = floor_mod(position, length_);
    subscripts.insert(subscripts.begin() + slope_.result, floor_div(position, length_));
    const Scalar total = ir::binary(Op::add, ir::load(on_diagonal(), subscripts),
                                    ir::load(off_diagonal(result_side, term_side), subscripts));
    // A result that has no terms is zero, whatever its own side holds.
    const std::vector<Index> axes = ir::axes_of(shape());
    const ir::Zone has_terms = whole_.zone().image(axes, shape());
    return Definition::map(whole_.name, shape(), masked(lies_in(has_terms, axes), total));
  }

  double seconds() const { return seconds_; }

 private:
  /// A sum under construction, and what each variable of the whole is in it.
  struct Step {
    Contraction sum;
    std::vector<Index> values;

    Index add_variable(std::int64_t extent) {
      sum.extents.push_back(extent);
      return Index::axis(static_cast<int>(sum.extents.size()) - 1, extent);
    }
  };

  Shape shape() const { return {whole_.extents.begin(), whole_.extents.begin() + whole_.rank}; }
  int variable_count() const { return static_cast<int>(whole_.extents.size()); }
  Step empty_step() const { return {{whole_.name, whole_.dtype, 0, {}}, std::vector<Index>(whole_.extents.size())}; }
  Index chunk_axis() const { return Index::axis(slope_.result, chunks_); }

  /// The place that the state after a chunk of terms is taken for: the edge of that chunk which faces the results.
  Index edge_of(const Index& chunk) const { return (chunk + (slope_.sign > 0 ? 1 : 0)) * length_; }

  /// A decay between two places, or 0 if one is past an end. That hides nothing, so it is no condition of a sum.
  Scalar between(const Scalar& decay, std::vector<Index> values, const Index& result, const Index& term) const {
    const std::int64_t last = whole_.extents[slope_.result] - 1;
    values[slope_.result] = result;
    values[slope_.term] = term;
    return masked(all_hold(std::array{result, last - result, term, last - term}), ir::substitute(decay, values));
  }

  /// Has the variables that a side needs: its own, and those of the decays but for the `other` side's place.
  Scalar with_decays(const Contraction& side, int other) const {
    std::vector<Index> values = ir::axes_of(whole_.extents);
    values[other] = 0;
    Scalar product = side.body();
    for (const Scalar& decay : decays_) product = ir::binary(Op::mul, product, ir::substitute(decay, values));
    return product;
  }

  /// A step that has the whole's axes, with the sloped one as a chunk and a place in it.
  Step result_step() const {
    Step step = empty_step();
    for (int axis = 0; axis < whole_.rank; ++axis) {
      const Index start = axis == slope_.result ? step.add_variable(chunks_) * length_ : 0;
      step.values[axis] = start + step.add_variable(axis == slope_.result ? length_ : whole_.extents[axis]);
    }
    step.sum.rank = whole_.rank + 1;
    return step;
  }

  Definition finish(Step step, const Contraction& part) {
    for (const int variable : {slope_.result, slope_.term}) {
      const Index& value = step.values[variable];
      step.sum.multiply(masked(all_hold(std::array{value, whole_.extents[variable] - 1 - value}), one()));
    }
    step.sum.multiply(ir::substitute(part.body(), step.values));
    std::vector<Definition> products = order_products(step.sum, cost_);
    if (products.empty()) products.push_back(step.sum.definition());
    for (const Definition& product : products) seconds_ += seconds_for(product, cost_);
    return products.back();
  }

  Scalar one() const { return ir::constant(true, whole_.dtype); }

  Definition on_diagonal() {
    Step step = result_step();
    for (int variable = whole_.rank; variable < variable_count(); ++variable) {
      step.values[variable] = variable == slope_.term ? chunk_axis() * length_ + step.add_variable(length_) + shift_
                                                      : step.add_variable(whole_.extents[variable]);
    }
    return finish(std::move(step), whole_);
  }

  Definition off_diagonal(const Contraction& result_side, const Contraction& term_side) {
    // The state has an axis for each variable that both sides need: first those of the batch, then the chunk.
    const Scalar outer = with_decays(result_side, slope_.term);
    const Scalar inner = with_decays(term_side, slope_.result);
    std::vector<int> shared;
    for (int variable = 0; variable < variable_count(); ++variable) {
      const bool is_shared = inner.uses(variable) && (variable < whole_.rank || outer.uses(variable));
      if (is_shared || variable == slope_.result) shared.push_back(variable);
    }
    const auto chunk = static_cast<int>(std::ranges::find(shared, slope_.result) - shared.begin());
    const Definition running = running_states(states(term_side, shared), shared, chunk);

    Step step = result_step();
    for (int variable = whole_.rank; variable < variable_count(); ++variable) {
      const bool is_summed_here = variable != slope_.term && (outer.uses(variable) || !inner.uses(variable));
      if (is_summed_here) step.values[variable] = step.add_variable(whole_.extents[variable]);
    }
    for (const Scalar& decay : decays_)
      step.sum.factors.push_back(
          between(decay, step.values, step.values[slope_.result], edge_of(chunk_axis() - slope_.sign)));
    std::vector<Index> subscripts;
    for (const int variable : shared) subscripts.push_back(step.values[variable]);
    subscripts[chunk] = slope_.sign > 0 ? chunk_axis() + lead_ : states_ - 1 - chunk_axis();
    step.sum.multiply(ir::load(running, subscripts));
    return finish(std::move(step), result_side);
  }

  /// The sum of the term's side over each chunk. The result's variable stands for the chunk's number in `shared`.
  Definition states(const Contraction& term_side, const std::vector<int>& shared) {
    Step step = empty_step();
    for (const int variable : shared)
      step.values[variable] = step.add_variable(variable == slope_.result ? states_ : whole_.extents[variable]);
    step.sum.rank = static_cast<int>(shared.size());
    const Index chunk = std::exchange(step.values[slope_.result], 0);
    step.values[slope_.term] = (chunk - lead_) * length_ + step.add_variable(length_) + shift_;
    const Scalar inner = with_decays(term_side, slope_.result);
    for (int variable = whole_.rank; variable < variable_count(); ++variable) {
      if (variable != slope_.term && inner.uses(variable) && std::ranges::count(shared, variable) == 0)
        step.values[variable] = step.add_variable(whole_.extents[variable]);
    }
    for (const Scalar& decay : decays_)
      step.sum.factors.push_back(between(decay, step.values, edge_of(chunk), step.values[slope_.term]));
    return finish(std::move(step), term_side);
  }

  /// Element n holds the first n states, or for an upper triangle the last n, as at the edge of the newest.
  Definition running_states(const Definition& states, const std::vector<int>& shared, int axis) {
    std::vector<Index> subscripts = ir::axes_of(states.shape());
    const Index count = subscripts[axis];
    const Index newest = slope_.sign > 0 ? count - 1 : states_ - count;
    subscripts[axis] = newest;
    const Scalar term = masked(ir::at_most(1, count), ir::load(states, subscripts));
    Definition running = Definition::scan(whole_.name, states.shape(), axis, term);
    if (!decays_.empty()) {
      std::vector<Index> values(whole_.extents.size());
      for (std::size_t n = 0; n < shared.size(); ++n) values[shared[n]] = subscripts[n];
      const DType dtype = ir::compute_type(whole_.dtype);
      const Scalar correction = masked(ir::at_most(2, count), between(unrounded_decay(dtype), values, edge_of(newest),
                                                                      edge_of(newest - slope_.sign)));
      running = Definition::scan(whole_.name, states.shape(), ir::affine_maps(dtype), axis,
                                 ir::affine_map_term(correction, ir::cast(term, dtype)))
                    .with_component(0, whole_.dtype);
    }
    running = simplify(running);
    seconds_ += seconds_for(running, cost_);
    return running;
  }

  /// A state is corrected once for each chunk, so roundings to a narrow type would add up.
  Scalar unrounded_decay(DType dtype) const {
    Scalar product = ir::constant(true, dtype);
    for (const Scalar& decay : decays_)
      product = ir::binary(Op::mul, product, ir::cast(decay.op() == Op::cast ? decay.operand(0) : decay, dtype));
    return product;
  }

  const Contraction& whole_;
  Slope slope_;
  const std::vector<Scalar>& decays_;
  std::int64_t length_;
  const CostModel& cost_;
  std::int64_t shift_;   ///< Of the terms' chunks against the results'.
  std::int64_t chunks_;  ///< Of the results.
  std::int64_t lead_;    ///< The chunks of terms that come before all results.
  std::int64_t states_;  ///< All chunks of terms.
  double seconds_ = 0;
};

}  // namespace

std::optional<Definition> sum_by_chunks(const Definition& sum, const IsFree& is_free, const CostModel& cost) {
  std::optional<Contraction> whole = sum.kind() == Definition::Kind::reduce ? as_contraction(sum) : std::nullopt;
  const std::optional<Slope> slope = whole ? find_slope(*whole) : std::nullopt;
  if (!whole || !slope) return std::nullopt;
  const std::optional<std::vector<Scalar>> decays = untie(*whole, *slope, is_free);
  if (!decays || whole->extents.size() + 1 >= max_rank) return std::nullopt;

  Contraction result_side = part_of(*whole, [&](const Scalar& value) { return !value.uses(slope->term); });
  Contraction term_side =
      part_of(*whole, [&](const Scalar& value) { return value.uses(slope->term) && !slope->ties(value); });
  for (Contraction* side : {&result_side, &term_side}) {
    side->factors.push_back(ir::constant(true, sum.dtype()));
    side->conditions = conjuncts_of(implied_of(side->body().variables(), whole->conditions, whole->zone()));
    if (!reads_stay_inside(side->body(), side->extents)) return std::nullopt;
  }
  if (!decays->empty() && !halves_the_work(*whole, *slope, result_side)) return std::nullopt;

  std::optional<Definition> best;
  double least = std::numeric_limits<double>::infinity();
  for (const std::int64_t length : chunk_lengths) {
    if (2 * length > std::min(whole->extents[slope->result], whole->extents[slope->term])) break;
    Chunker chunker(*whole, *slope, *decays, length, cost);
    const Definition proposal = chunker.run(result_side, term_side);
    if (chunker.seconds() >= least) continue;
    least = chunker.seconds();
    best = proposal;
  }
  return best;
}

}  // namespace tensorc::compiler
