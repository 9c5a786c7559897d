#include "compiler/schedule/lower.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/segment.hpp"
#include "compiler/schedule/accumulator.hpp"
#include "compiler/schedule/column_sums.hpp"
#include "compiler/schedule/evaluator.hpp"
#include "compiler/schedule/lanes.hpp"
#include "compiler/schedule/precision.hpp"
#include "compiler/schedule/running_sum.hpp"
#include "compiler/schedule/scan_lines.hpp"
#include "compiler/schedule/skew.hpp"
#include "compiler/schedule/staged_product.hpp"
#include "compiler/schedule/strip.hpp"
#include "compiler/schedule/team.hpp"
#include "compiler/schedule/tuple_accumulator.hpp"
#include "compiler/schedule/unfold.hpp"
#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

/// Gives a reduction's value where it is used, since that of a strip must be loaded at each of its steps.
using Result = std::function<Element()>;
/// The same, for all that it carries.
using Total = std::function<Carried()>;

/// The loads that do not change along a sweep, at each point of the tile around it.
using Hoisted = ir::NodeMap<Scalar, std::vector<Result>>;

/// The reductions that have been computed at some place in the kernel, and can be used there.
struct Scope {
  bool in_row = false;  ///< Whether this is inside a loop along a row, where each thread is on its own.
  ir::NodeMap<ir::Digest, Total> computed{};
  Hoisted hoisted{};  ///< Out of the innermost sweep.
};

/// A result holds only in the lanes that it was computed for, so those are part of its key.
ir::Digest key_of(const Definition& reduction, const Point& point) {
  ir::Hasher hasher;
  hasher << reduction.digest() << point.mask.id;
  for (const Index& subscript : point.at) hasher << subscript.digest();
  for (const Index& limit : point.limits) hasher << limit.digest();
  return hasher.digest();
}

int lanes_of(const Sweep& sweep) { return sweep.dimensions.empty() ? 1 : sweep.dimensions.back().lanes; }

int lanes_of(const Point& point) {
  int lanes = point.mask ? point.mask.lanes() : 1;
  for (const Index& subscript : point.at) lanes = std::max(lanes, compiler::lanes_of(subscript));
  return lanes;
}

bool is_one_step(const Sweep& sweep) { return sweep.dimensions.size() == 1 && sweep.dimensions.front().is_one_step; }

std::vector<Ref> masks_of(std::span<const Point> points) {
  std::vector<Ref> masks;
  for (const Point& point : points) masks.push_back(point.mask);
  return masks;
}

std::vector<Element> component_of(std::span<const Carried> tuples, std::size_t n) {
  std::vector<Element> elements;
  for (const Carried& tuple : tuples) elements.push_back(tuple[n]);
  return elements;
}

class Lowering {
 public:
  Lowering(const Nest& nest, const Target& target)
      : nest_(nest),
        target_(target),
        schedule_(choose_schedule(nest, target)),
        indexer_(builder_, target),
        evaluator_(builder_, indexer_,
                   Memory(builder_, indexer_, nest.arguments, target, schedule_.prefetch,
                          lanes_of(schedule_.grid) * lanes_of(schedule_.row) > 1),
                   nest.stored),
        grid_(map_grid(builder_, indexer_, schedule_, target)),
        team_(builder_, indexer_, schedule_, grid_, target),
        lines_(builder_, indexer_, schedule_, grid_, target) {}

  LoweredNest run() && {
    if (!nest_.column_sums.empty()) grid_.blocks = parts_of_column_sums(nest_);
    if (grid_.blocks > std::numeric_limits<std::int32_t>::max()) {
      fail("a tensor of shape {} is too large to compute: its kernel would need {} blocks, and the limit is 2^31 - 1",
           ir::to_string(nest_.shape), grid_.blocks);
    }
    Tile rows = tile_of(indexer_, {Point{}}, schedule_.grid, grid_.positions, nest_.shape);
    if (schedule_.grid.dimensions.empty()) rows[0].limits.push_back(schedule_.team - 1 - grid_.thread);

    if (!nest_.column_sums.empty()) {
      column_sums_.emplace(builder_, indexer_, nest_, schedule_, grid_).for_each_row([&](const Tile& row) {
        Scope scope;
        store_by_products(row, scope);
        emit_rows(row, scope);
      });
    } else if (schedule_.in_strips) {
      emit_strips(rows);
    } else {
      emit_tiles(rows);
    }
    return {std::move(builder_).finish(schedule_.threads), grid_.blocks};
  }

 private:
  void emit_tiles(const Tile& rows) {
    // The conditions of a kernel with row axes are left to the sweep along them.
    const bool has_row = !nest_.row_axes.empty();
    const Work work{nest_.shape, has_row ? truth(true) : nest_.values(), has_row ? truth(true) : nest_.active};
    const Hoisted staged = schedule_.blocking ? compute_staged(*schedule_.blocking) : Hoisted{};
    const TileEmitter emit = [&](Tile& tile, const Scalar& value, const Scalar& active) {
      Scope scope{.hoisted = staged};
      write_lines(tile, scope);
      store_by_products(tile, scope);
      return has_row ? emit_rows(tile, scope) : store_points(tile, value, active, scope);
    };
    std::function<void()> emit_edge;
    if (schedule_.threads == 1 && rows.size() > 1) {
      emit_edge = [&] { emit_point_by_point({Point{}}, schedule_.grid, grid_.positions, work, emit); };
    }
    emit_loops(builder_, indexer_, grid_.counters, rows, work, schedule_.grid.splitting, emit, emit_edge);
  }

  Hoisted compute_staged(const Blocking& blocking) {
    Hoisted hoisted;
    for (const Element& sum : staged_product(builder_, indexer_, evaluator_, blocking, grid_, target_))
      hoisted[blocking.product].emplace_back([sum] { return sum; });
    return hoisted;
  }

  /// The grid's last counter moves into the sweeps, and with it the limits of `rows`.
  void emit_strips(const Tile& rows) {
    strip_.emplace(builder_, indexer_, grid_.counters.back(), lanes_of(schedule_.grid));
    emit_loops(builder_, indexer_, std::span(grid_.counters).first(grid_.counters.size() - 1), {Point{}},
               {{}, truth(true), truth(true)}, Splitting::never, [&](Tile&, const Scalar&, const Scalar&) {
                 Scope scope;
                 store_by_products(rows, scope);
                 emit_rows(rows, scope);
               });
  }

  /// Null if there is none, or if this is already inside its loop.
  Strip* strip_for(const Scope& scope) { return strip_ && !scope.in_row ? &*strip_ : nullptr; }

  /// One tile as a loop over its points: slower than all at once, but far less code.
  void emit_point_by_point(const Tile& outer, Sweep single, std::vector<Position> positions, const Work& work,
                           const TileEmitter& emit, Splitting splitting = Splitting::never) {
    std::vector<Counter> counters;
    for (std::size_t n = 0; n < positions.size(); ++n) {
      if (single.dimensions[n].overlaps) continue;
      const std::int64_t unroll = std::exchange(single.dimensions[n].unroll, 1);
      counters.push_back({indexer_.variable({0, unroll - 1}), builder_.constant(false, DType::i64),
                          builder_.constant(unroll, DType::i64)});
      positions[n].step = positions[n].step * unroll + counters.back().variable;
    }
    emit_loops(builder_, indexer_, counters, tile_of(indexer_, outer, single, positions, work.extents), work, splitting,
               emit);
  }

  /// For a tile of one point.
  TileEmitter unless_idle(const TileEmitter& emit) {
    return [this, &emit](Tile& tile, const Scalar& value, const Scalar& active) {
      builder_.branch(any(tile.front().mask), [&] { emit(tile, value, active); });
    };
  }

  std::vector<Element> evaluate(const Scalar& value, const Tile& tile, Scope& scope) {
    return evaluator_.evaluate(value, tile, reducer_in(scope));
  }

  /// Returns what `compute` does, which evaluates a tuple or parts of it. Its first components are the terms of
  /// reductions, with a flag for each that says whether it is a sum. The others are stored.
  auto as_precisely_as_needed(const Scalar& tuple, const std::vector<bool>& are_sums, const auto& compute) {
    std::vector<Outcome> outcomes;
    for (const Scalar& value : ir::components_of(tuple)) {
      const std::size_t n = outcomes.size();
      outcomes.push_back({value, n < are_sums.size() ? are_sums[n] : ir::is_half(value.dtype())});
    }
    const bool has_quick_instructions = target_.language == Target::Language::cuda;
    ir::NodeSet<Scalar> outer =
        evaluator_.approximate(has_quick_instructions ? approximable_nodes(outcomes) : ir::NodeSet<Scalar>{});
    auto result = compute();
    evaluator_.approximate(std::move(outer));
    return result;
  }

  std::vector<Carried> evaluate_outcomes(const Scalar& tuple, const std::vector<bool>& are_sums, const Tile& tile,
                                         Scope& scope) {
    return as_precisely_as_needed(tuple, are_sums,
                                  [&] { return evaluator_.evaluate_tuple(tuple, tile, reducer_in(scope)); });
  }

  Evaluator::Reducer reducer_in(Scope& scope) {
    return [this, &scope](const Scalar& read, const Tile& points) {
      const auto hoisted = scope.hoisted.find(read);
      const std::vector<Result> results =
          hoisted != scope.hoisted.end() ? hoisted->second : reduce(read.tensor(), points, scope);
      std::vector<Element> elements;
      for (std::size_t n = 0; n < points.size(); ++n) elements.push_back(results[n * results.size() / points.size()]());
      return elements;
    };
  }

  void store(const Tile& tile, std::span<const Element> elements) {
    evaluator_.store(nest_.result, tile, elements, schedule_.streams);
  }

  void store_points(Tile& tile, const Scalar& value, const Scalar& active, Scope& scope) {
    evaluator_.restrict(tile, active);
    const Scalar values = nest_.companions.empty() && nest_.column_sums.empty() ? ir::tuple({value}) : value;
    const std::vector<Carried> tuples = evaluate_outcomes(values, {}, tile, scope);
    for (Point& point : tile) point.mask = scope.in_row ? point.mask : both(point.mask, indexer_.test(-grid_.member));
    if (nest_.mirror) store_mirror_image(tile, component_of(tuples, 0), *nest_.mirror);
    store(tile, component_of(tuples, 0));
    for (std::size_t n = 0; n < nest_.companions.size(); ++n)
      store(nest_.companions[n], tile, component_of(tuples, 1 + n), schedule_.streams);
    for (int n = 0; column_sums_ && n < std::ssize(nest_.column_sums); ++n)
      column_sums_->add(n, tile, component_of(tuples, 1 + nest_.companions.size() + n));
  }

  void store(const ByProduct& result, Tile tile, std::span<const Element> elements, bool streams = false) {
    for (Point& point : tile) {
      std::vector<Index> place;
      for (const Index& subscript : result.subscripts) place.push_back(subscript.substitute(point.at));
      point.at = std::move(place);
    }
    evaluator_.store(result.view, tile, elements, streams);
  }

  /// Their reductions stay in `scope`, for the kernel's own result.
  void store_by_products(const Tile& rows, Scope& scope) {
    for (const ByProduct& extra : nest_.by_products) {
      sweep(rows, {}, {nest_.shape, extra.value, truth(true)}, scope,
            [&](Tile& tile, const Scalar& value, const Scalar&, Scope& inner) {
              store(extra, tile, evaluate(value, tile, inner));
            });
    }
  }

  /// The diagonal is stored too, which spares a mask; the same thread then stores it again as it should be.
  void store_mirror_image(Tile tile, std::vector<Element> elements, const Mirror& mirror) {
    for (std::size_t n = 0; n < tile.size(); ++n) {
      std::swap(tile[n].at[mirror.row], tile[n].at[mirror.column]);
      if (mirror.conjugates) elements[n] = apply(Op::conj, elements[n]);
    }
    store(tile, elements);
  }

  void emit_rows(const Tile& rows, Scope& scope) {
    if (nest_.scan) {
      return scan(rows, schedule_.row, {nest_.shape, nest_.value, nest_.active}, *nest_.scan, scope,
                  [&](const Tile& tile, std::vector<Element> results) {
                    for (Element& result : results) {
                      if (nest_.scan->combiner) result = convert(result, nest_.arguments[nest_.result.argument].dtype);
                    }
                    store(tile, results);
                  });
    }
    sweep(rows, schedule_.row, {nest_.shape, nest_.values(), nest_.active}, scope,
          [&](Tile& tile, const Scalar& value, const Scalar& active, Scope& inner) {
            store_points(tile, value, active, inner);
          });
  }

  void write_lines(const Tile& rows, Scope& scope) {
    for (const NestedScan& nested : schedule_.scans) {
      const Definition& tensor = nested.tensor;
      scan(points_read(ir::load(tensor, nested.row), rows), schedule_.reductions.at(tensor),
           {tensor.shape(), tensor.body(), truth(true)}, Scan::of(tensor), scope,
           [&](const Tile& tile, const std::vector<Element>& results) { lines_.write(tensor, tile, results); });
      lines_.end_line();
    }
  }

  /// Gives `emit` the running results of `terms` along `order`.
  void scan(const Tile& rows, const Sweep& order, const Work& terms, const Scan& how, Scope& scope,
            const std::function<void(const Tile&, std::vector<Element>)>& emit) {
    if (how.combiner) {
      TupleAccumulator total(builder_, *how.combiner, lanes_of(schedule_.grid), false, strip_for(scope));
      return sweep(rows, order, terms, scope, [&](Tile& tile, const Scalar& value, const Scalar& active, Scope& inner) {
        evaluator_.restrict(tile, active);
        const std::vector<Carried> tuples = evaluator_.evaluate_tuple(value, tile, reducer_in(inner));
        emit(tile, component_of(total.advance(tuples, masks_of(tile), lanes_of(order), team_), how.component));
      });
    }
    RunningSum sum(builder_, terms.value.dtype(), lanes_of(schedule_.grid), strip_for(scope));
    sweep(rows, order, terms, scope, [&](Tile& tile, const Scalar& value, const Scalar& active, Scope& inner) {
      evaluator_.restrict(tile, active);
      std::vector<Element> sums = sum.advance(evaluate(value, tile, inner), masks_of(tile), lanes_of(order), team_);
      if (how.end) std::ranges::transform(sums, evaluate(*how.end, tile, inner), sums.begin(), held_short_of);
      emit(tile, std::move(sums));
    });
  }

  /// Computes, ahead of a sweep, the reductions that do not change along it.
  Hoisted hoist_reductions(const Tile& outer, const Sweep& sweep, const Scalar& value, Scope& scope) {
    Hoisted hoisted;
    std::uint64_t swept = 0;
    for (const Dimension& dimension : sweep.dimensions) {
      for (const int variable : dimension.variables) swept |= std::uint64_t{1} << variable;
    }
    for (const Scalar& node : ir::nodes_of(value)) {
      if (node.op() != Op::load || nest_.stored.contains(node.tensor()) || (node.variables() & swept) != 0) continue;
      Tile inside = outer;
      evaluator_.restrict(inside, within_bounds(node));
      hoisted.emplace(node, reduce(node.tensor(), points_read(node, inside), scope));
    }
    return hoisted;
  }

  using SweepEmitter = std::function<void(Tile&, const Scalar& value, const Scalar& active, Scope&)>;

  /// With a `length`, the one variable need go no further than that.
  void sweep(Tile outer, Sweep sweep, const Work& work, Scope& scope, const SweepEmitter& emit, Ref length = {}) {
    if (outer.front().mask && is_costly_when_masked(sweep)) sweep.dimensions.back().unroll = 1;
    for (Point& point : outer) point.at.resize(work.extents.size());
    const Hoisted hoisted = hoist_reductions(outer, sweep, work.value, scope);

    const Index member = scope.in_row ? Index(0) : grid_.member;
    const std::vector<Index> threads = thread_digits(member, sweep);
    std::vector<Position> positions;
    std::vector<Counter> counters;
    for (const Dimension& dimension : sweep.dimensions) {
      const DType type = indexer_.scalar_type(dimension.steps());
      positions.push_back({indexer_.variable(dimension.step_range()), threads[positions.size()]});
      counters.push_back({positions.back().step, builder_.constant(false, type),
                          indexer_.number(dimension.steps(), type, dimension.is_fixed())});
    }
    if (length && !sweep.dimensions.empty() && !sweep.dimensions.back().aligned) {
      const std::int64_t span = sweep.dimensions.back().span();
      Ref& end = counters.back().end;
      end = indexer_.divide(cast(length, end.element()) + (span - 1), span, true);
    }
    if (sweep.splitting != Splitting::never) skip_idle(outer, counters);
    if (const Strip* strip = strip_for(scope)) counters.push_back(strip->counter());
    Tile tile = tile_of(indexer_, outer, sweep, positions, work.extents);
    if (sweep.dimensions.empty()) {
      for (Point& point : tile) point.limits.push_back(-member);
    }
    const TileEmitter in_row = [&](Tile& points, const Scalar& value, const Scalar& active) {
      Scope inner{true, scope.computed, hoisted};
      emit(points, value, active, inner);
    };
    std::function<void()> emit_edge;
    if (is_costly_when_masked(sweep) || (schedule_.threads == 1 && sweep.points() > 1 && lanes_of(sweep) > 1)) {
      emit_edge = [&] { emit_point_by_point(outer, sweep, positions, work, in_row); };
    } else if (sweep.has_ragged_ends) {
      emit_edge = [&] { emit_point_by_point(outer, sweep, positions, work, unless_idle(in_row), Splitting::always); };
    }
    const int usual = evaluator_.memory().prefetch_at(sweep.prefetch != 0 ? sweep.prefetch : schedule_.prefetch);
    emit_loops(builder_, indexer_, counters, tile, work, sweep.splitting, in_row, emit_edge);
    evaluator_.memory().prefetch_at(usual);
  }

  /// Whether a sweep is unrolled far so as to transpose, which a CPU does only without masks.
  bool is_costly_when_masked(const Sweep& sweep) const { return schedule_.threads == 1 && sweep.points() >= 8; }

  /// Gives a sweep no steps where all of `outer` is masked off. Masks that then always hold are dropped.
  static void skip_idle(Tile& outer, std::vector<Counter>& counters) {
    const auto loop = std::ranges::find_if(counters, [](const Counter& c) { return !c.variable.is_constant(); });
    if (loop == counters.end() || !std::ranges::all_of(outer, [](const Point& point) { return bool(point.mask); }))
      return;
    Ref busy = any(outer.front().mask);
    for (const Point& point : outer) busy = any(point.mask).id == busy.id ? busy : busy | any(point.mask);
    loop->end = select(busy, loop->end, loop->begin);
    for (Point& point : outer) point.mask = point.mask.id == busy.id ? Ref{} : point.mask;
  }

  std::vector<Result> reduce(const Definition& reduction, const Tile& points, Scope& scope) {
    std::vector<Result> results;
    if (reduction.kind() == Definition::Kind::scan) {
      for (const Point& point : points) results.emplace_back([read = lines_.read(reduction, point)] { return read; });
      return results;
    }
    for (const Total& total : totals_of(reduction.with_component(0), points, scope)) {
      results.emplace_back([total, reduction] {
        const Element component = total()[reduction.component()];
        return reduction.carries_tuple() ? convert(component, reduction.dtype()) : component;
      });
    }
    return results;
  }

  std::vector<Total> totals_of(const Definition& reduction, const Tile& points, Scope& scope) {
    std::vector<Total> totals;
    for (const Point& point : points) {
      const auto known = scope.computed.find(key_of(reduction, point));
      if (known != scope.computed.end()) totals.push_back(known->second);
    }
    if (totals.size() == points.size()) return totals;

    totals = compute(reduction, points, scope);
    for (std::size_t n = 0; n < points.size(); ++n) scope.computed.emplace(key_of(reduction, points[n]), totals[n]);
    return totals;
  }

  std::vector<Total> compute(const Definition& reduction, const Tile& points, Scope& scope) {
    const Sweep order = scope.in_row ? serial_sweep(reduction) : schedule_.reductions.at(reduction);
    if (reduction.carries_tuple()) return fold(reduction, points, order, scope);
    std::vector<Total> totals;
    for (const Accumulator& accumulator : accumulate(reduction, points, order, scope)) {
      const Total share = [accumulator] { return Carried{accumulator.result()}; };
      totals.push_back(total_of(share, Monoid::of(reduction.combiner()),
                                accumulator.joins_lanes() ? 1 : lanes_of(order), true, scope));
    }
    return totals;
  }

  /// Combines a thread's `share` over its `lanes` along the row, and over the team if each member has `its_own`.
  Total total_of(const Total& share, const Monoid& monoid, int lanes, bool its_own, const Scope& scope) {
    if (strip_for(scope)) return share;
    Carried total = share();
    if (lanes > 1) total = combine_lanes(monoid, total);
    if (its_own && !scope.in_row) total = team_.combine(monoid, total);
    return [total] { return total; };
  }

  /// This thread's share of a reduction at each point.
  std::vector<Accumulator> accumulate(const Definition& reduction, const Tile& points, const Sweep& order,
                                      Scope& scope) {
    const bool sums = reduction.combiner() == Op::add && ir::is_inexact(reduction.dtype());
    const auto [condition, term] = split_term(reduction);
    // The rows of a product are summed as BLAS does until they get long: registers are what limits their speed.
    const std::int64_t short_sum = schedule_.grid.points() > 1 && term.op() == Op::mul ? 2048 : Indexer::largest_fixed;
    const bool compensated =
        sums && upper_bound(ir::element_count(reduction.reduced())) > short_sum && !is_one_step(order);

    std::vector<Accumulator> accumulators;
    for (const Point& point : points) {
      const int lanes = std::max(lanes_of(order), lanes_of(point));
      accumulators.emplace_back(builder_, reduction.combiner(), reduction.dtype(), lanes, compensated, strip_for(scope),
                                compensated && target_.is_gpu() && lanes_of(order) > 1);
    }

    const auto [length, is_common] = longest_segment(reduction, points, scope);
    const bool ends_exactly = is_common && !order.dimensions.empty() && order.dimensions.back().span() == 1;
    const SweepEmitter add = [&](Tile& tile, const Scalar& value, const Scalar& active, Scope& inner) {
      evaluator_.restrict(tile, active);
      const bool is_segment = length && value.op() == Op::select && is_constant(value.operand(2), 0);
      if (is_segment && !ends_exactly) evaluator_.restrict(tile, value.operand(0));
      Accumulator::add_terms(
          accumulators, is_segment ? value.operand(1) : value, masks_of(tile), [&](const Scalar& part) {
            return as_precisely_as_needed(ir::tuple({value}), {sums}, [&] { return evaluate(part, tile, inner); });
          });
    };
    sweep(points, order, {reduction.domain(), term, condition}, scope, add, length);
    return accumulators;
  }

  /// If the reduction sums a segment whose length is in memory, the most terms that it has at any of the points,
  /// and whether it has that many at all of them.
  std::pair<Ref, bool> longest_segment(const Definition& reduction, const Tile& points, Scope& scope) {
    const std::optional<Scalar> length = segment_length(reduction);
    const auto is_stored = [&](const Definition& tensor) { return nest_.stored.contains(tensor); };
    if (!length || strip_ || !std::ranges::all_of(ir::operands_of(reduction), is_stored)) return {};
    const std::vector<Element> lengths = evaluate(*length, points, scope);
    Element longest{lengths.front().real.like(false)};
    bool is_common = lengths.front().real.lanes() == 1;
    for (std::size_t n = 0; n < points.size(); ++n) {
      longest = apply(Op::maximum, longest, select(points[n].mask, lengths[n], longest));
      is_common = is_common && lengths[n].real.id == lengths.front().real.id;
    }
    const Ref most = combine_lanes(Op::maximum, longest).real;
    const Size extent = reduction.reduced().front();
    const Ref limit = indexer_.number(extent, indexer_.scalar_type(extent), Indexer::is_fixed(extent));
    return {apply(ir::loop::Opcode::min, most, cast(limit, most.element())), is_common};
  }

  std::vector<Total> fold(const Definition& tensor, const Tile& points, const Sweep& order, Scope& scope) {
    const ir::Combiner& combiner = tensor.tuple_combiner();
    const int along = lanes_of(order);
    // Lanes and members that lie along a row can keep to its order only by joining at each step, as a scan's do.
    const bool joins_each_step = !combiner.commutes && !scope.in_row && schedule_.along_rows;
    // A thread of a GPU works through its lanes one by one, so more totals would gain it nothing.
    const int kept = joins_each_step || schedule_.threads > 1 ? 1 : along;
    const bool compensated = !joins_each_step &&
                             upper_bound(ir::element_count(tensor.reduced())) > Indexer::largest_fixed &&
                             !is_one_step(order);
    std::vector<TupleAccumulator> accumulators;
    for (const Point& point : points)
      accumulators.emplace_back(builder_, combiner, std::max(kept, lanes_of(point)), compensated, strip_for(scope));

    std::vector<bool> are_sums;
    for (int n = 0; n < combiner.size(); ++n)
      are_sums.push_back(combiner.combined[n].op() == Op::add &&
                         combiner.combined[n].operand(0) == combiner.parameter(n));
    const auto [condition, term] = nest_.terms_of(tensor);
    sweep(points, order, {tensor.domain(), term, condition}, scope,
          [&](Tile& tile, const Scalar& value, const Scalar& active, Scope& inner) {
            evaluator_.restrict(tile, active);
            std::vector<Carried> terms = evaluate_outcomes(value, are_sums, tile, inner);
            for (std::size_t n = 0; n < nest_.at_terms.size() && tensor == nest_.carrier; ++n)
              store(nest_.at_terms[n], tile, component_of(terms, combiner.size() + n));
            for (Carried& each : terms) each.resize(combiner.size());
            const std::vector<Ref> masks = masks_of(tile);
            const std::size_t each = tile.size() / points.size();
            for (std::size_t n = 0; n < points.size(); ++n) {
              const auto own = [&](const auto& all) { return std::span(all).subspan(n * each, each); };
              if (joins_each_step) {
                accumulators[n].advance(own(terms), own(masks), along, team_);
              } else {
                accumulators[n].add(own(terms), own(masks), along);
              }
            }
          });

    const Monoid monoid = Monoid::of(builder_, combiner);
    std::vector<Total> totals;
    for (const TupleAccumulator& accumulator : accumulators)
      totals.push_back(total_of([accumulator] { return accumulator.result(); }, monoid, kept, !joins_each_step, scope));
    return totals;
  }

  const Nest& nest_;
  const Target& target_;
  Schedule schedule_;
  ir::loop::Builder builder_;
  Indexer indexer_;
  Evaluator evaluator_;
  Grid grid_;
  Team team_;
  ScanLines lines_;
  std::optional<Strip> strip_;
  std::optional<ColumnSums> column_sums_;
};

}  // namespace

LoweredNest lower(const Nest& nest, const Target& target) {
  const Nest launched = unfold_axes(target.is_gpu() ? skew_to_band(nest) : nest, target);
  return Lowering(launched, target).run();
}

}  // namespace tensorc::compiler
