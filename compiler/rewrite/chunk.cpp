#include "compiler/rewrite/chunk.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/decay.hpp"
#include "compiler/analyze/implied.hpp"
#include "compiler/analyze/separate.hpp"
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
constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

Scalar times_exp(const Scalar& factor, const Scalar& exponent) {
  return ir::binary(Op::mul, factor, ir::unary(Op::exp, exponent));
}

/// The factors and conditions that `keeps` accepts.
template <typename Keeps>
Contraction part_of(Contraction sum, const Keeps& keeps) {
  for (std::vector<Scalar>* values : {&sum.factors, &sum.conditions}) std::erase_if(*values, std::not_fn(keeps));
  return sum;
}

bool is_literal_factor(const Scalar& factor) {
  return factor.op() == Op::constant && std::isnormal(std::abs(ir::as_complex(factor.value())));
}

/// A number for the tensors that a factor reads, whatever its subscripts and their extents are.
std::uint64_t form_of_tensors(const Scalar& factor) {
  std::uint64_t form = 0;
  for (const Definition& tensor : ir::tensors_in(factor)) form += ir::whole_load(tensor).form();
  return form;
}

/// Whether a tensor is another times constants. Several sums may read it, and none needs it stored.
bool only_scales(const Definition& tensor) {
  const std::optional<Contraction> product = as_contraction(tensor);

  return product && tensor.kind() == Definition::Kind::map &&
         std::ranges::count_if(product->factors, std::not_fn(is_literal_factor)) == 1 &&
         std::ranges::count(product->factors, Op::load, &Scalar::op) == 1;
}

/// Whether states take at most half the multiplications that pairs do. A decay adds passes over both sides that
/// estimates do not see, so it needs that margin.
bool halves_the_work(const Contraction& whole, const Slope& slope, const Contraction& result_side) {
  const VariableSet axes = first_variables(whole.rank);
  const double depth = points_in(whole.extents, ~axes & ~(VariableSet{1} << slope.term));
  const double width =
      points_in(whole.extents, axes & ~result_side.body().variables() & ~(VariableSet{1} << slope.result));
  return 2 * (2 * depth * width) <= estimate(whole.extents[slope.term]) / 2 * (depth + width);
}

/// The time for a chain of products of matrices as one tile kernel, which stores nothing in between. Its sweeps are so
/// short that it skips little under the mask, and that its arithmetic does not hide behind its traffic.
double streamed_seconds(const Contraction& sum, const std::vector<Definition>& steps, const CostModel& cost) {
  constexpr std::int64_t large = 4096;
  const double each_term = cost.gemm({large, large, large}, sum.dtype) / (large * large * large);
  double seconds = cost.launch() + cost.moving(bytes_read(sum.body(), sum.extents) +
                                               points_in(steps.back().shape()) * size_of(sum.dtype));
  int products = 0;
  for (const Definition& step : steps) {
    if (step.kind() == Definition::Kind::map) continue;
    const std::optional<Product> product = as_product(step);
    if (!product || product->rows.empty() || product->columns.empty()) return std::numeric_limits<double>::infinity();
    seconds += each_term * points_in(step.domain());
    ++products;
  }
  return products == 2 && ir::is_float(sum.dtype) ? seconds : std::numeric_limits<double>::infinity();
}

class Chunker {
 public:
  Chunker(const DecayedSum& whole, const Slope& slope, Size length, const CostModel& cost)
      : whole_(whole.sum),
        slope_(slope),
        decay_(whole.decay),
        has_terms_(whole.has_terms),
        length_(length),
        cost_(cost),
        rows_(whole_.zone().range(slope.result)),
        // An edge just beside the diagonal still lies within the chunks on it, and those need no padding.
        shift_(slope.offset == -slope.sign ? 0 : slope.offset),
        chunks_(ir::ceil_div(whole_.extents[slope.result], length)),
        lead_(slope.sign > 0 ? max_of(ir::ceil_div(shift_, length), 0) : 0),
        states_(slope.sign > 0 ? lead_ + chunks_
                               : max_of(chunks_, ir::ceil_div(whole_.extents[slope.term] - shift_, length))) {}

  Definition run(const Contraction& result_side, const Contraction& term_side, std::span<const Scalar> scales,
                 DType dtype) {
    const VariableSet batch = result_side.body().variables() | decay_.whole().variables();
    batch_rank_ = std::bit_width(batch & first_variables(slope_.result));
    std::vector<Index> subscripts = ir::axes_of(shape());
    const Index position = subscripts[slope_.result];
    subscripts[slope_.result] = floor_mod(position, length_);
    subscripts.insert(subscripts.begin() + batch_rank_, floor_div(position, length_));
    Scalar total = ir::binary(Op::add, ir::load(on_diagonal(), subscripts),
                              ir::load(off_diagonal(result_side, term_side), subscripts));
    for (const Scalar& scale : scales) total = ir::binary(Op::mul, total, scale);
    // A result that has no terms is zero, whatever its own side holds.
    const std::vector<Index> axes = ir::axes_of(shape());
    const Scalar is_reached = lies_in(whole_.zone().image(axes, shape()), axes);
    return Definition::map(whole_.name, shape(), masked(is_reached, masked(has_terms_, ir::cast(total, dtype))));
  }

  double seconds() const { return seconds_; }

 private:
  /// A sum under construction, and what each variable of the whole is in it.
  struct Step {
    Contraction sum;
    std::vector<Index> values;

    Index add_variable(Size extent) {
      sum.extents.push_back(extent);
      return Index::axis(static_cast<int>(sum.extents.size()) - 1, extent);
    }
  };

  Sizes shape() const { return {whole_.extents.begin(), whole_.extents.begin() + whole_.rank}; }
  Step empty_step() const { return {{whole_.name, whole_.dtype, 0, {}}, std::vector<Index>(whole_.extents.size())}; }
  Index chunk_axis() const { return Index::axis(batch_rank_, chunks_); }

  /// The first row that takes a chunk of terms from a state, which is taken for that row.
  Index edge_of(const Index& chunk) const { return slope_.sign > 0 ? (chunk + 1) * length_ : chunk * length_ - 1; }

  /// `at(row)`, or its value at the nearest row that has terms. Other rows may hold anything.
  template <typename At>
  Scalar at_nearest(const Index& row, const At& at) const {
    Scalar value = at(row);
    if (row.bounds().lo < rows_.lo) value = ir::select(ir::at_most(rows_.lo, row), value, at(rows_.lo));
    return row.bounds().hi > rows_.hi ? ir::select(ir::at_most(row, rows_.hi), value, at(rows_.hi)) : value;
  }

  /// A part of the decay, with these for its two variables.
  Scalar between(const Scalar& part, std::vector<Index> values, const Index& result, const Index& term) const {
    values[slope_.result] = result;
    values[slope_.term] = term;
    return ir::substitute(part, values);
  }

  /// A step of the decay between two rows.
  Scalar stepped(const Scalar& step, const std::vector<Index>& values, const Index& to, const Index& from) const {
    return at_nearest(to, [&](const Index& row) {
      return at_nearest(from, [&](const Index& former) { return between(step, values, row, former); });
    });
  }

  /// A part of the decay from a term to the edge of its chunk, or `fill` if there is no such term, or no row for it.
  Scalar to_edge(const Scalar& part, const std::vector<Index>& values, const Index& chunk, double fill) const {
    const Index& term = values[slope_.term];
    const Scalar value = at_nearest(edge_of(chunk), [&](const Index& row) { return between(part, values, row, term); });
    const Index rows_left = slope_.sign > 0 ? rows_.hi - edge_of(chunk) : edge_of(chunk) - rows_.lo;
    return ir::select(all_hold(std::array{term, whole_.extents[slope_.term] - 1 - term, rows_left}), value,
                      ir::constant(fill, part.dtype()));
  }

  /// A step that has the whole's axes, with the sloped one as a chunk and a place in it.
  Step result_step() const {
    Step step = empty_step();
    for (int axis = 0; axis < whole_.rank; ++axis) {
      if (axis == batch_rank_) step.add_variable(chunks_);
      step.values[axis] = axis == slope_.result ? chunk_axis() * length_ + step.add_variable(length_)
                                                : step.add_variable(whole_.extents[axis]);
    }
    step.sum.rank = whole_.rank + 1;
    return step;
  }

  Scalar is_inside(const Step& step) const {
    const Index& result = step.values[slope_.result];
    const Index& term = step.values[slope_.term];
    return all_hold(
        std::array{result, whole_.extents[slope_.result] - 1 - result, term, whole_.extents[slope_.term] - 1 - term});
  }

  Definition finish(Step step, const Contraction& part) {
    step.sum.multiply(masked(is_inside(step), ir::constant(true, whole_.dtype)));
    step.sum.multiply(ir::substitute(part.body(), step.values));
    std::vector<Definition> products = order_products(step.sum, cost_);
    if (products.empty()) products.push_back(step.sum.definition());
    double stored = 0;
    for (const Definition& product : products) stored += seconds_for(product, cost_);
    seconds_ += std::min(stored, streamed_seconds(step.sum, products, cost_));
    return products.back();
  }

  Definition on_diagonal() {
    Step step = result_step();
    for (int variable = whole_.rank; variable < std::ssize(whole_.extents); ++variable) {
      step.values[variable] = variable == slope_.term ? chunk_axis() * length_ + step.add_variable(length_) + shift_
                                                      : step.add_variable(whole_.extents[variable]);
    }
    if (!decay_.is_trivial()) step.sum.factors.push_back(guarded(ir::substitute(decay_.whole(), step.values), step));
    return finish(std::move(step), whole_);
  }

  /// A factor of a step in the step's type, which reads nothing where its result or its term is past an end.
  Scalar guarded(const Scalar& factor, const Step& step) const {
    return masked(is_inside(step), ir::cast(factor, whole_.dtype));
  }

  /// A tensor that has an axis for each of some variables. The result's variable stands for the number of a chunk.
  struct ByChunk {
    std::vector<int> variables;
    Definition tensor;
  };

  int axis_of_chunk(const std::vector<int>& variables) const {
    return static_cast<int>(std::ranges::find(variables, slope_.result) - variables.begin());
  }

  Scalar element_of(const ByChunk& table, std::vector<Index> values, const Index& chunk) const {
    values[slope_.result] = chunk;
    std::vector<Index> subscripts;
    for (const int variable : table.variables) subscripts.push_back(values[variable]);
    return ir::load(table.tensor, subscripts);
  }

  /// How many states come before the results of a chunk, which for an upper triangle are the last ones.
  Index count_before(const Index& chunk) const { return slope_.sign > 0 ? chunk + lead_ : states_ - 1 - chunk; }

  /// A step whose axes are these variables, with `chunks` for the extent of the result's.
  Step with_axes(const std::vector<int>& axes, Size chunks) const {
    Step step = empty_step();
    for (const int variable : axes)
      step.values[variable] = step.add_variable(variable == slope_.result ? chunks : whole_.extents[variable]);
    step.sum.rank = static_cast<int>(axes.size());
    return step;
  }

  Definition off_diagonal(const Contraction& result_side, const Contraction& term_side) {
    VariableSet outer = result_side.body().variables() | decay_.step.variables();
    VariableSet inner = term_side.body().variables() | decay_.value.variables();
    if (decay_.exponent) {
      peaks_ = running_peaks(*decay_.exponent, term_side);
      for (const int variable : peaks_->variables) {
        outer |= VariableSet{1} << variable;
        inner |= VariableSet{1} << variable;
      }
      outer |= decay_.exponent->of_result.variables();
    }
    // The state has an axis for each variable that both sides need.
    const std::vector<int> shared = axes_of_state(inner & (outer | first_variables(whole_.rank)));
    const ByChunk running = running_states(states(term_side, shared, inner));

    Step step = result_step();
    for (const int variable : members_of(summed_variables() & (outer | ~inner)))
      step.values[variable] = step.add_variable(whole_.extents[variable]);
    const Index count = count_before(chunk_axis());
    if (!decay_.is_trivial()) {
      const auto from_edge = [&](const Scalar& part) {
        return at_nearest(edge_of(chunk_axis() - slope_.sign), [&](const Index& edge) {
          return between(part, step.values, step.values[slope_.result], edge);
        });
      };
      Scalar correction = from_edge(decay_.step);
      if (decay_.exponent && peaks_) {
        const Scalar peak =
            ir::binary(Op::add, from_edge(decay_.exponent->step), element_of(*peaks_, step.values, count));
        correction =
            times_exp(correction, ir::binary(Op::add, peak, ir::substitute(decay_.exponent->of_result, step.values)));
      }
      step.sum.factors.push_back(guarded(masked(ir::at_most(1, count), correction), step));
    }
    step.sum.multiply(element_of(running, step.values, count));
    return finish(std::move(step), result_side);
  }

  /// Those that the whole runs over, but for the term's.
  VariableSet summed_variables() const {
    return first_variables(whole_.extents.size()) & ~first_variables(whole_.rank) & ~(VariableSet{1} << slope_.term);
  }

  /// The batch, the chunk, and then the rest in an order that their factors decide. So two sums that take one state
  /// from its two sides, as the gradients of keys and values do, define it alike.
  std::vector<int> axes_of_state(VariableSet variables) const {
    const VariableSet batch = first_variables(batch_rank_);
    std::vector<int> axes = members_of(variables & batch);
    axes.push_back(slope_.result);
    std::vector<int> rest =
        members_of(variables & ~batch & ~(VariableSet{1} << slope_.result | VariableSet{1} << slope_.term));
    std::ranges::stable_sort(rest, {}, [&](int variable) {
      std::uint64_t forms = 0;
      for (const Scalar& factor : whole_.factors) {
        if (factor.uses(variable) && factor.uses(slope_.term)) forms += form_of_tensors(factor);
      }
      return forms;
    });
    axes.insert(axes.end(), rest.begin(), rest.end());
    return axes;
  }

  /// A step with these axes, that runs over the terms of each chunk. Returns it with the number of that chunk.
  std::pair<Step, Index> over_terms(const std::vector<int>& axes) const {
    Step step = with_axes(axes, states_);
    const Index chunk = std::exchange(step.values[slope_.result], 0) - lead_;
    step.values[slope_.term] = chunk * length_ + step.add_variable(length_) + shift_;
    return {step, chunk};
  }

  /// The sum of the term's side over each chunk.
  ByChunk states(const Contraction& term_side, const std::vector<int>& shared, VariableSet inner) {
    auto [step, chunk] = over_terms(shared);
    for (const int variable : members_of(summed_variables() & inner)) {
      if (std::ranges::count(shared, variable) == 0)
        step.values[variable] = step.add_variable(whole_.extents[variable]);
    }
    if (!decay_.is_trivial()) {
      Scalar weight = to_edge(decay_.value, step.values, chunk, 0);
      if (decay_.exponent && peaks_) {
        const Index count = count_before(chunk) + 1;
        const Scalar exponent = to_edge(decay_.exponent->of_term, step.values, chunk, minus_infinity);
        const Scalar base = base_for(element_of(*peaks_, step.values, count));
        weight = times_exp(weight, ir::binary(Op::sub, exponent, base));
      }
      step.sum.factors.push_back(ir::cast(weight, whole_.dtype));
    }
    return {shared, finish(std::move(step), term_side)};
  }

  /// An element of a running total over chunks. It takes in the first `count` of them, or for an upper triangle the
  /// last, and is as at the edge of the `newest`.
  struct Total {
    Step step;
    Index count;
    Index newest;
  };

  Total total_over(const std::vector<int>& axes, Size extent) const {
    Step step = with_axes(axes, extent);
    const Index count = step.values[slope_.result];
    return {std::move(step), count, slope_.sign > 0 ? count - 1 - lead_ : states_ - count};
  }

  Scalar step_to(const Total& total, const Scalar& step) const {
    return stepped(step, total.step.values, edge_of(total.newest), edge_of(total.newest - slope_.sign));
  }

  /// The greatest exponent so far, against which each state is taken.
  ByChunk running_peaks(const Decay::Exponent& exponent, const Contraction& term_side) {
    const Scalar counted = term_where(split_guard(term_side.body(), false).condition, exponent.of_term, Op::maximum);
    const std::vector<int> axes = axes_of_state(counted.variables());
    const auto [step, chunk] = over_terms(axes);
    const Sizes shape(step.sum.extents.begin(), step.sum.extents.end() - 1);
    const ByChunk peaks{axes, counted_in(Definition::reduce(whole_.name, shape, Op::maximum, {length_},
                                                            to_edge(counted, step.values, chunk, minus_infinity)))};

    const Total total = total_over(axes, states_ + 1);
    const Scalar peak = term_where(ir::at_most(1, total.count),
                                   element_of(peaks, total.step.values, total.newest + lead_), Op::maximum);
    const Scalar shift = masked(ir::at_most(2, total.count), step_to(total, exponent.step));
    return {axes, counted_in(Definition::scan(whole_.name, total.step.sum.extents, ir::max_plus_maps(peak.dtype()),
                                              axis_of_chunk(axes), ir::affine_map_term(shift, peak)))};
  }

  ByChunk running_states(const ByChunk& states) {
    const Total total = total_over(states.variables, states_);
    const std::vector<Index>& values = total.step.values;
    const Scalar term = masked(ir::at_most(1, total.count), element_of(states, values, total.newest + lead_));
    const Sizes& shape = states.tensor.shape();
    const int axis = axis_of_chunk(states.variables);
    if (decay_.is_trivial()) return {states.variables, counted_in(Definition::scan(whole_.name, shape, axis, term))};

    // It is not rounded to the type of the states, since those errors would add up.
    Scalar correction = step_to(total, decay_.step);
    if (decay_.exponent && peaks_) {
      const Scalar moved = ir::binary(Op::sub, element_of(*peaks_, values, total.count - 1),
                                      base_for(element_of(*peaks_, values, total.count)));
      correction = times_exp(correction, ir::binary(Op::add, moved, step_to(total, decay_.exponent->step)));
    }
    const DType dtype = correction.dtype();
    const Scalar map = ir::affine_map_term(masked(ir::at_most(2, total.count), correction), ir::cast(term, dtype));
    return {
        states.variables,
        counted_in(
            Definition::scan(whole_.name, shape, ir::affine_maps(dtype), axis, map).with_component(0, whole_.dtype))};
  }

  /// Simplifies a definition, and adds its time to the estimate.
  Definition counted_in(const Definition& definition) {
    Definition simple = simplify(definition);
    seconds_ += seconds_for(simple, cost_);
    return simple;
  }

  const Contraction& whole_;
  Slope slope_;
  const Decay& decay_;
  const Scalar& has_terms_;
  Size length_;
  const CostModel& cost_;
  ir::Interval rows_;   ///< Those that have terms.
  Size shift_;          ///< Of the terms' chunks against the results'.
  Size chunks_;         ///< Of the results.
  Size lead_;           ///< The chunks of terms that come before all results.
  Size states_;         ///< All chunks of terms.
  int batch_rank_ = 0;  ///< The axes that come before the chunk's, so that each chunk has whole matrices.
  std::optional<ByChunk> peaks_;
  double seconds_ = 0;
};

}  // namespace

std::optional<Definition> sum_by_chunks(const Definition& sum, const IsFree& is_free, const CostModel& cost) {
  const std::optional<Contraction> written =
      sum.kind() == Definition::Kind::reduce ? as_contraction(sum) : std::nullopt;
  const std::optional<Slope> slope = written ? find_slope(*written, 2 * chunk_lengths.front()) : std::nullopt;
  if (!written || !slope) return std::nullopt;
  std::optional<DecayedSum> decayed = as_decayed_sum(*written, *slope, is_free);
  if (!decayed || decayed->sum.extents.size() + 1 >= max_rank) return std::nullopt;
  Contraction& whole = decayed->sum;
  for (std::size_t factor = whole.factors.size(); factor-- > 0;) {
    if (const std::optional<Definition> tensor = whole.tensor_of(factor); tensor && only_scales(*tensor))
      whole.expand(factor);
  }
  // With constants apart and the rest in order, sums that have the same states define them alike.
  const Contraction scale = part_of({whole.name, whole.dtype, 0, {}, whole.factors}, is_literal_factor);
  std::erase_if(whole.factors, is_literal_factor);
  if (whole.factors.empty()) whole.factors.push_back(ir::constant(true, whole.dtype));
  std::ranges::stable_sort(whole.factors, {}, form_of_tensors);

  Contraction result_side = part_of(whole, [&](const Scalar& value) { return !value.uses(slope->term); });
  Contraction term_side =
      part_of(whole, [&](const Scalar& value) { return value.uses(slope->term) && !slope->ties(value); });
  for (Contraction* side : {&result_side, &term_side}) {
    side->factors.push_back(ir::constant(true, whole.dtype));
    side->conditions = conjuncts_of(implied_of(side->body().variables(), whole.conditions, whole.zone()));
    if (!reads_stay_inside(side->body(), side->extents)) return std::nullopt;
  }
  if (!decayed->decay.is_trivial() && !halves_the_work(whole, *slope, result_side)) return std::nullopt;

  std::optional<Definition> best;
  double least = std::numeric_limits<double>::infinity();
  for (const std::int64_t length : chunk_lengths) {
    if (2 * length > std::min(typical(whole.extents[slope->result]), typical(whole.extents[slope->term]))) break;
    Chunker chunker(*decayed, *slope, length, cost);
    const Definition proposal = chunker.run(result_side, term_side, scale.factors, sum.dtype());
    if (chunker.seconds() >= least) continue;
    least = chunker.seconds();
    best = proposal;
  }
  return best;
}

}  // namespace tensorc::compiler
