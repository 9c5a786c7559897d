#include "compiler/schedule/local/lower.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/schedule/accumulator.hpp"
#include "compiler/schedule/evaluator.hpp"
#include "compiler/schedule/local/solvers.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::loop::Opcode;

/// The guard of a reduction, by what a tile can make of each part.
struct SortedGuard {
  Scalar on_result = truth(true);  ///< Uses no reduced variable.
  std::vector<Index> on_last{};    ///< Inequalities that bound the last reduced variable.
  Scalar others = truth(true);
};

SortedGuard sort_guard(const Scalar& guard, const Definition& reduction, int batch_rank) {
  const int last = static_cast<int>(reduction.domain().size()) - 1;
  SortedGuard sorted;
  for (const Scalar& condition : conjuncts_of(guard)) {
    const bool bounds_last = condition.op() == Op::inequality && condition.index().is_linear() &&
                             std::abs(condition.index().coefficient(last)) == 1 &&
                             std::countr_zero(condition.variables()) >= batch_rank;
    if (bounds_last) {
      sorted.on_last.push_back(condition.index());
    } else {
      Scalar& part = condition.variables() >> reduction.rank() == 0 ? sorted.on_result : sorted.others;
      part = conjoin(part, condition);
    }
  }
  return sorted;
}

class BatchLowering {
 public:
  BatchLowering(const Batch& batch, const Target& target)
      : batch_(batch),
        target_(target),
        schedule_(choose_schedule(batch, target).value()),
        indexer_(builder_, target, target.local_bytes),
        memory_(builder_, indexer_, batch.arguments, target, 0),
        evaluator_(builder_, indexer_, memory_, batch.stored),
        shop_(builder_, indexer_, schedule_, target) {}

  LoweredNest run() && {
    const std::int64_t count = ir::element_count(batch_.shape);
    const std::int64_t groups = ir::ceil_div(count, schedule_.items);
    const DType type = indexer_.scalar_type(count + schedule_.items);
    const auto emit_group = [&](Ref group) {
      // The last group moves back over the one before it, and stores the same values again, rather than be masked.
      const Ref last = builder_.size(count - schedule_.items, type);
      first_item_ = indexer_.variable_for(apply(Opcode::min, group * group.like(std::int64_t{schedule_.items}), last),
                                          {0, count - schedule_.items});
      emit_stages();
      return group + group.like(true);
    };
    const Ref block = cast(builder_.pure({.opcode = Opcode::block}), type);
    if (schedule_.rounds == 1) {
      emit_group(block);
    } else {
      const Ref rounds = block.like(schedule_.rounds);
      builder_.loop(block * rounds, apply(Opcode::min, block * rounds + rounds, builder_.size(groups, type)),
                    emit_group);
    }
    return {std::move(builder_).finish(shop_.threads()), ir::ceil_div(groups, schedule_.rounds)};
  }

 private:
  void emit_stages() {
    const auto only_copies_in = [&](const Stage& stage) {
      const auto is_stored = [&](const Definition& tensor) { return batch_.stored.contains(tensor); };
      return stage.action == Stage::Action::fill && std::ranges::all_of(ir::tensors_in(stage.value), is_stored);
    };
    const Stage* previous = nullptr;
    for (const Stage& stage : batch_.stages) {
      if (previous != nullptr && !(only_copies_in(*previous) && only_copies_in(stage))) shop_.barrier();
      previous = &stage;
      switch (stage.action) {
        case Stage::Action::reduce: emit_reduction(stage); break;
        case Stage::Action::factor: emit_cholesky(shop_, stage.tensor); break;
        case Stage::Action::substitute: emit_substitution(shop_, stage.tensor, stage.value.tensor()); break;
        default: target_.is_gpu() ? emit_map_across_threads(stage) : emit_map_across_lanes(stage);
      }
    }
  }

  bool touches_memory(const Stage& stage) const {
    const auto is_stored = [&](const Definition& tensor) { return batch_.stored.contains(tensor); };
    return stage.action == Stage::Action::write || std::ranges::any_of(ir::tensors_in(stage.value), is_stored);
  }

  Point point_at(const Index& item, const std::vector<Index>& within, Ref mask = {}) const {
    Point point{ir::unflatten(first_item_ + item, batch_.shape), mask};
    point.at.insert(point.at.end(), within.begin(), within.end());
    return point;
  }

  std::vector<LocalPlace> places_of(const Definition& tensor, const Tile& tile, const Index& item) const {
    std::vector<LocalPlace> places;
    for (const Point& point : tile) places.push_back({item, schedule_.slots.at(tensor).place_of(point.at), point.mask});
    return places;
  }

  /// For a tile in one item.
  std::vector<Element> evaluate(const Scalar& value, const Tile& tile, const Index& item) {
    return evaluator_.evaluate(value, tile, [&](const Definition& tensor, const Tile& points, bool /*everywhere*/) {
      return shop_.load(tensor, places_of(tensor, points, item));
    });
  }

  void store(const Stage& stage, const Tile& tile, const Index& item, std::span<const Element> elements) {
    if (stage.action != Stage::Action::write)
      return shop_.store(stage.tensor, places_of(stage.tensor, tile, item), elements);
    const View& view = batch_.results.at(stage.tensor);
    std::vector<Place> places;
    for (const Point& point : tile) places.push_back({view.offset_of(point.at), point.mask});
    memory_.store(view.argument, places, elements, false);
  }

  /// `width` neighbours along the last axis, from the one at `within`.
  Tile strip_at(const Index& item, std::vector<Index> within, std::int64_t width, Ref mask = {}) const {
    Tile strip;
    for (std::int64_t n = 0; n < width; ++n) {
      strip.push_back(point_at(item, within, mask));
      if (!within.empty()) within.back() = within.back() + 1;
    }
    return strip;
  }

  /// Where a tile starts. On a CPU the last one moves back to stay inside; on a GPU it hangs over, to stay aligned.
  Index start_of(const Index& tile, std::int64_t side, std::int64_t extent) {
    if (target_.is_gpu() || extent % side == 0) return tile * side;
    return indexer_.variable_for(apply(Opcode::min, shop_.number(tile * side), shop_.number(extent - side)),
                                 {0, extent - side});
  }

  /// Neighbouring threads take neighbouring elements, whatever their items, and each has several loads under way.
  void emit_map_across_threads(const Stage& stage) {
    Shape extents = batch_.item_of(stage.tensor);
    // Within local memory, rows that do not divide into strips are padded to do so.
    const std::int64_t columns = extents.empty() ? 1 : extents.back();
    if (!extents.empty() && !touches_memory(stage)) extents.back() = schedule_.slots.at(stage.tensor).extents.back();
    std::int64_t width =
        extents.empty() ? 1
                        : std::min(target_.vector_bytes / size_of(stage.tensor.dtype()), touches_memory(stage) ? 8 : 4);
    while (width > 1 && extents.back() % width != 0) width /= 2;
    if (!extents.empty()) extents.back() /= width;
    extents.insert(extents.begin(), schedule_.items);
    const std::int64_t strips = ir::element_count(extents);
    const std::int64_t each = ir::ceil_div(strips, shop_.threads());
    const std::int64_t most = stage.value.op() == Op::load && stage.action == Stage::Action::fill ? 16 : 3;
    const std::int64_t rounds = ir::ceil_div(each, most);
    const std::int64_t unroll = ir::ceil_div(each, rounds);

    shop_.loop(shop_.number(0), shop_.number(rounds), {0, rounds - 1}, [&](const Index& round) {
      std::vector<std::function<void()>> stores;
      for (std::int64_t n = 0; n < unroll; ++n) {
        const Index strip = shop_.thread() + (round * unroll + n) * shop_.threads();
        const Ref is_inside = strip.bounds().hi < strips ? Ref{} : shop_.number(strip) < shop_.number(strips);
        std::vector<Index> within = ir::unflatten(strip, extents);
        const Index item = within.front();
        within.erase(within.begin());
        if (!within.empty()) within.back() = within.back() * width;
        const Tile tile = strip_at(item, within, width, is_inside);
        Tile read = tile;
        for (Point& point : std::span(read).subspan(columns % width == 0 ? width : columns % width))
          point.mask = both(point.mask, shop_.number(point.at.back()) < shop_.number(columns));
        stores.emplace_back(
            [&, tile, item, elements = evaluate(stage.value, read, item)] { store(stage, tile, item, elements); });
      }
      for (const auto& store_strip : stores) store_strip();
    });
  }

  /// A strip is as long as a vector if it can be, so that memory is read and written by transposing squares.
  void emit_map_across_lanes(const Stage& stage) {
    const Shape item = batch_.item_of(stage.tensor);
    const std::int64_t columns = item.empty() ? 1 : item.back();

    const auto width = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
        std::min<std::int64_t>(columns, touches_memory(stage) ? std::min(shop_.lanes(), 8) : 1)));
    const std::int64_t strips = ir::ceil_div(columns, width);
    shop_.share(0, ir::element_count(item) / columns, [&](const Index& row) {
      shop_.share(0, strips, [&](const Index& strip) {
        std::vector<Index> within;
        if (!item.empty()) {
          within = ir::unflatten(row, std::span(item).first(item.size() - 1));
          within.push_back(start_of(strip, width, columns));
        }
        const Tile tile = strip_at(shop_.item(), within, width);
        store(stage, tile, shop_.item(), evaluate(stage.value, tile, shop_.item()));
      });
    });
  }

  /// The row and column of a tile, from its number.
  std::pair<Index, Index> locate(const Tiling& tiling, const Index& number) {
    const Tiling::Row& top = tiling.rows.front();
    const auto is_like_top = [&](const Tiling::Row& row) { return row.columns == top.columns; };
    if (std::ranges::all_of(tiling.rows, is_like_top))
      return {floor_div(number, top.columns.size()) + top.number,
              floor_mod(number, top.columns.size()) + top.columns.lo};
    Ref row = shop_.number(top.number);
    Ref shift = shop_.number(top.columns.lo);
    ir::Interval columns = top.columns;
    std::int64_t first = 0;
    for (const Tiling::Row& next : tiling.rows) {
      const Ref is_reached = shop_.number(first) <= shop_.number(number);
      row = select(is_reached, shop_.number(next.number), row);
      shift = select(is_reached, shop_.number(next.columns.lo - first), shift);
      columns = {std::min(columns.lo, next.columns.lo), std::max(columns.hi, next.columns.hi)};
      first += next.columns.size();
    }
    return {indexer_.variable_for(row, {top.number, tiling.rows.back().number}),
            indexer_.variable_for(shop_.number(number) + shift, columns)};
  }

  void emit_reduction(const Stage& stage) {
    const Tiling& tiling = schedule_.tilings.at(stage.tensor);
    const Shape item = batch_.item_of(stage.tensor);
    const auto rank = std::ssize(item);
    const Shape outer(item.begin(), item.end() - std::min<std::int64_t>(rank, 2));
    shop_.share(0, ir::element_count(outer) * tiling.count(), [&](const Index& task) {
      const auto [row, column] = locate(tiling, floor_mod(task, tiling.count()));
      const Index top = rank >= 2 ? start_of(row, tiling.height, item[rank - 2]) : 0;
      const Index left = rank >= 1 ? start_of(column, tiling.width, item[rank - 1]) : 0;
      Tile tile;
      for (std::int64_t n = 0; n < tiling.height * tiling.width; ++n) {
        std::vector<Index> within = ir::unflatten(floor_div(task, tiling.count()), outer);
        if (rank >= 2) within.push_back(top + n / tiling.width);
        if (rank >= 1) within.push_back(left + n % tiling.width);
        tile.push_back(point_at(shop_.item(), within));
      }
      store(stage, tile, shop_.item(), reduce_tile(stage, tile));
    });
  }

  std::vector<Element> reduce_tile(const Stage& stage, Tile tile) {
    const Definition& tensor = stage.tensor;
    const ir::Number identity = ir::identity_of(tensor.combiner(), tensor.dtype());
    const Guarded body = split_guard(stage.value, identity);
    const SortedGuard guard = sort_guard(body.condition, tensor, batch_.rank());
    const Tile unmasked = tile;
    for (Point& point : tile) {
      for (int axis = std::max(batch_.rank(), tensor.rank() - 2); axis < tensor.rank(); ++axis) {
        if (point.at[axis].bounds().hi >= tensor.shape()[axis])
          point.mask = both(point.mask, shop_.number(point.at[axis]) < shop_.number(tensor.shape()[axis]));
      }
    }
    evaluator_.restrict(tile, guard.on_result);
    std::vector<Accumulator> sums;
    for (std::size_t n = 0; n < tile.size(); ++n)
      sums.emplace_back(builder_, tensor.combiner(), tensor.dtype(), shop_.lanes(), false);

    const Shape outer(tensor.reduced().begin(), tensor.reduced().end() - 1);
    const std::int64_t lines = ir::element_count(outer);
    shop_.loop(shop_.number(0), shop_.number(lines), {0, lines - 1}, [&](const Index& line) {
      Tile points = tile;
      for (Point& point : points) std::ranges::copy(ir::unflatten(line, outer), std::back_inserter(point.at));
      reduce_line(tensor, points, body.value, guard, sums);
    });

    Tile counted = unmasked;
    evaluator_.restrict(counted, guard.on_result);
    const Element nothing = constant_element(builder_, identity, ir::compute_type(tensor.dtype()));
    std::vector<Element> results;
    for (std::size_t n = 0; n < tile.size(); ++n) results.push_back(select(counted[n].mask, sums[n].result(), nothing));
    return results;
  }

  /// Runs along the last reduced variable, and tests its bounds only in the steps where they cut the tile.
  void reduce_line(const Definition& tensor, const Tile& tile, const Scalar& term, const SortedGuard& guard,
                   std::vector<Accumulator>& sums) {
    const std::int64_t extent = tensor.reduced().back();
    const std::int64_t step = local_run(tensor.dtype(), target_);
    const std::int64_t steps = extent / step;
    const auto steps_to = [&](const Index& position) {
      const Ref clamped =
          apply(Opcode::min, apply(Opcode::max, shop_.number(position), shop_.number(0)), shop_.number(extent));
      return indexer_.divide(clamped, step, true);
    };
    // Some point has terms from `begin` to `end`, and all do from `inner_begin` to `inner_end`.
    const Ref zero = shop_.number(0);
    const Ref all = shop_.number(steps);
    Ref begin = zero, inner_begin = zero, inner_end = all, end = all;
    for (const Index& bound : guard.on_last) {
      std::vector<Index> margins;
      for (Point point : tile) {
        point.at.emplace_back(0);
        margins.push_back(bound.substitute(point.at));
      }
      const auto [least, most] = std::ranges::minmax(margins, {}, &Index::constant);
      if (bound.coefficient(static_cast<int>(tile[0].at.size())) > 0) {
        begin = apply(Opcode::max, begin, steps_to(-most));
        inner_begin = apply(Opcode::max, inner_begin, steps_to(-least + step - 1));
      } else {
        inner_end = apply(Opcode::min, inner_end, steps_to(least + 1));
        end = apply(Opcode::min, end, steps_to(most + step));
      }
    }
    const Scalar edge = conjoin(guard.others, all_hold(guard.on_last));
    const auto run = [&](Ref from, Ref to, const Scalar& condition) {
      shop_.loop(from, to, {0, steps - 1},
                 [&](const Index& k) { add_terms(tile, k * step, step, term, condition, sums); });
    };
    if (begin.id != zero.id) run(begin, apply(Opcode::min, inner_begin, end), edge);
    run(inner_begin, inner_end, guard.others);
    if (end.id != all.id) run(apply(Opcode::max, inner_begin, inner_end), end, edge);
    if (extent % step != 0) add_terms(tile, steps * step, extent % step, term, edge, sums);
  }

  void add_terms(const Tile& tile, const Index& first, std::int64_t count, const Scalar& term, const Scalar& condition,
                 std::vector<Accumulator>& sums) {
    Tile points;
    std::vector<Ref> outer_masks;
    for (const Point& point : tile) {
      for (std::int64_t n = 0; n < count; ++n) {
        points.push_back({point.at});
        points.back().at.push_back(first + n);
        outer_masks.push_back(point.mask);
      }
    }
    evaluator_.restrict(points, condition);
    // A point that does not count may add what it likes, but must not load from just anywhere.
    std::vector<Ref> masks;
    for (std::size_t n = 0; n < points.size(); ++n)
      masks.push_back(std::exchange(points[n].mask, both(points[n].mask, outer_masks[n])));

    Accumulator::add_terms(sums, term, masks, [&](const Scalar& part) { return evaluate(part, points, shop_.item()); });
  }

  const Batch& batch_;
  const Target& target_;
  LocalSchedule schedule_;
  ir::loop::Builder builder_;
  Indexer indexer_;
  Memory memory_;
  Evaluator evaluator_;
  Workshop shop_;
  Index first_item_;
};

}  // namespace

LoweredNest lower(const Batch& batch, const Target& target) { return BatchLowering(batch, target).run(); }

}  // namespace tensorc::compiler
