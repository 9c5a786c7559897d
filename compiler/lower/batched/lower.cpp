#include "compiler/lower/batched/lower.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/arena.hpp"
#include "compiler/lower/batched/squares.hpp"
#include "compiler/lower/batched/steps.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using batched::Loop;
using batched::Map;
using batched::Range;
using batched::Statement;
using batched::Statements;
using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::loop::Opcode;
using Party = TileStorage::Party;

/// The tiles that some statements read, and those that they write.
std::pair<std::vector<batched::Tile>, std::vector<batched::Tile>> tiles_used_by(std::span<const Statement> statements) {
  std::vector<batched::Tile> read;
  std::vector<batched::Tile> written;
  batched::for_each_map(statements, [&](const Map& map, bool /*is_in_loop*/) {
    for (const Scalar& node : batched::reads_of(map)) read.push_back(node.tensor());
    for (const auto& [place, value] : map.assignments) written.push_back(place.tensor());
  });
  for (auto* tiles : {&read, &written}) std::erase_if(*tiles, std::not_fn(batched::is_tile));
  return {read, written};
}

/// Whether each point of a loop's one map has a column to itself, in all passes, of the tiles that are written.
bool keeps_to_columns(const Loop& loop) {
  const Map* map = loop.body.size() == 1 && !loop.condition ? std::get_if<Map>(&loop.body.front()) : nullptr;
  if (map == nullptr || map->over.size() != 1 || !map->over.front().is_constant()) return false;
  const std::vector<batched::Tile> written = tiles_used_by(loop.body).second;
  const auto is_own = [&](const Scalar& place) {
    return std::ranges::count(written, place.tensor()) == 0 ||
           (place.op() == Op::load && !place.subscripts().empty() &&
            place.subscripts().back() == map->over.front().variable());
  };
  return std::ranges::all_of(map->assignments, is_own, &batched::Assignment::place) &&
         std::ranges::all_of(batched::reads_of(*map), is_own);
}

int variables_in(const Statements& body, int count) {
  batched::for_each_map(body, [&](const Map& map, bool /*is_in_loop*/) {
    for (const auto* ranges : {&map.over, &map.along}) {
      for (const Range& range : *ranges) count = std::max(count, range.id + 1);
    }
    if (map.choice) count = std::max(count, map.choice->range.id + 1);
  });
  for (const Statement& statement : body) {
    if (const auto* loop = std::get_if<Loop>(&statement))
      count = variables_in(loop->body, std::max(count, loop->range.id + 1));
  }
  return count;
}

class BatchLowering {
 public:
  BatchLowering(const BatchNest& nest, const Target& target)
      : batch_(nest.kernel.batch),
        schedule_(nest.schedule),
        views_(nest.views),
        target_(target),
        indexer_(builder_, target, target.local_bytes),
        evaluator_(builder_, indexer_, Memory(builder_, indexer_, nest.arguments, target, 0), nest.views),
        storage_(builder_, indexer_, schedule_,
                 indexer_.variable_for(builder_.block(), {0, upper_bound(schedule_.blocks(batch_)) - 1}), target),
        loops_(builder_, indexer_, storage_.lanes()),
        at_(variables_in(schedule_.body, nest.kernel.rank())) {
    if (target.is_gpu()) thread_ = indexer_.variable_for(builder_.thread(), {0, threads() - 1});
    item_ = target.is_gpu() ? floor_mod(thread_, schedule_.items) : Index::axis(Indexer::lane, schedule_.items);
    member_ = floor_div(thread_, schedule_.items);
  }

  LoweredNest run() && {
    const Size count = ir::element_count(batch_);
    const DType type = indexer_.scalar_type(count + schedule_.items);
    const auto emit_group = [&](Ref group) {
      // The last group moves back over the one before it, and stores the same values again, rather than be masked.
      const Ref last = builder_.size(count - schedule_.items, type);
      first_item_ = indexer_.variable_for(apply(Opcode::min, group * schedule_.items, last),
                                          {0, upper_bound(count) - schedule_.items});
      std::ranges::copy(ir::unflatten(first_item_ + item_, batch_), at_.begin());
      emit(schedule_.body);
      return group + 1;
    };
    const Ref block = cast(builder_.block(), type);
    if (schedule_.rounds == 1) {
      emit_group(block);
    } else {
      const Ref rounds = block.like(schedule_.rounds);
      const Ref groups = builder_.size(ir::ceil_div(count, schedule_.items), type);
      builder_.loop(block * rounds, apply(Opcode::min, block * rounds + rounds, groups), emit_group);
    }
    return {std::move(builder_).finish(threads()), schedule_.blocks(batch_)};
  }

 private:
  using Visit = std::function<void(const Tile& square)>;

  int threads() const { return target_.is_gpu() ? schedule_.items * schedule_.team : 1; }
  Index bound(const Index& index) const { return index.substitute(at_); }

  Party party_of(const Map& map) const {
    if (schedule_.coalesces && batched::touches_memory(map)) return Party::block;
    return schedule_.team == 1 || map.over.empty() ? Party::leader : Party::team;
  }

  void emit(const Statements& statements) {
    for (const Statement& statement : statements) {
      const auto [read, written] = tiles_used_by({&statement, 1});
      if (const auto* map = std::get_if<Map>(&statement)) {
        const Party party = party_of(*map);
        for (const auto* tiles : {&read, &written}) {
          for (const batched::Tile& tile : party == Party::block ? *tiles : std::vector<batched::Tile>{})
            storage_.publish(tile, item_);
        }
        storage_.begin_step(party, read, written);
        builder_.branch(is_active_, [&] { emit(*map, party); });
        continue;
      }
      const Loop& loop = std::get<Loop>(statement);
      bool is_shared = loop.condition && schedule_.team > 1;
      batched::for_each_map(loop.body, [&](const Map& map, bool /*is_in_loop*/) {
        is_shared = is_shared || party_of(map) != Party::leader;
      });
      is_shared ? storage_.synchronize() : storage_.begin_step(Party::leader, read, written);
      emit(loop, is_shared && !keeps_to_columns(loop));
    }
  }

  /// A loop that `is_shared` has a barrier after each pass.
  void emit(const Loop& loop, bool is_shared) {
    const Index begin = bound(loop.range.begin);
    const Index end = bound(loop.range.end);
    const auto pass = [&](const Index& counter) {
      at_[loop.range.id] = counter;
      emit(loop.body);
      if (is_shared) storage_.synchronize();
    };
    if ((schedule_.unrolls_all && can_unroll(loop)) || (loop.range.is_constant() && loop.range.longest() == 1)) {
      for (std::int64_t n = begin.constant(); n < end.constant(); ++n) pass(n);
      return;
    }

    // WGSL cannot see that all threads agree on a condition in memory, so there its barriers go on after its work.
    const bool idles = loop.condition && is_shared && target_.language == Target::Language::wgsl;
    const std::optional<ir::loop::VariableId> goes_on =
        idles ? std::optional(builder_.declare(builder_.constant(true, DType::boolean))) : std::nullopt;
    std::vector<Element> state = storage_.carried_by(loop.body, item_);
    loops_.carry(state, loops_.number(begin), loops_.number(end), loop.range.bounds(),
                 [&](Ref counter, const Index& index) {
                   storage_.set_carried(loop.body, state);
                   // The pass before this one ended by reading the condition.
                   if (loop.condition && is_shared)
                     storage_.begin_step(Party::block, std::array{loop.condition->tensor()}, {});
                   const Ref outer = std::exchange(is_active_, goes_on ? builder_.read(*goes_on) : is_active_);
                   pass(index);
                   is_active_ = outer;
                   state = storage_.carried_by(loop.body, item_);
                   if (!loop.condition) return counter + 1;
                   const Ref holds = holds_for_any(loop.condition->tensor(), is_shared);
                   if (goes_on) builder_.assign(*goes_on, holds);
                   return goes_on ? counter + 1 : select(holds, counter + 1, loops_.number(end));
                 });
    storage_.set_carried(loop.body, state);
  }

  /// For the items that have to leave a loop together.
  Ref holds_for_any(const batched::Tile& condition, bool is_shared) {
    if (!is_shared) return any(storage_.load(condition, {Point{}}, item_).front().real);
    storage_.begin_step(Party::block, {&condition, 1}, {});
    Ref holds = builder_.constant(false, DType::boolean);
    for (int item = 0; item < schedule_.items; ++item)
      holds = holds | storage_.load_slot(condition, {Point{}}, item).front().real;
    return holds;
  }

  void emit(const Map& map, Party party) {
    ir::NodeSet<Scalar> sums;
    for (const Scalar& node :
         map.contracts ? ir::nodes_of(ir::tuple(batched::values_of(map))) : std::vector<Scalar>{}) {
      if (node.op() == Op::add && ir::is_float(node.dtype())) sums.insert(node);
    }
    evaluator_.approximate(std::move(sums));
    if (party == Party::block) return emit_across_items(map);
    const bool is_unrolled = schedule_.unrolls(map);
    if (map.demand && !is_unrolled) return cover_demand(map, [&](const Tile& square) { compute(map, square, {}); });
    const auto take_part = [&](const Index& /*once*/) {
      with_choice(map, [&](Ref is_chosen) {
        const Visit visit = [&](const Tile& square) { compute(map, square, is_chosen); };
        is_unrolled ? visit(all_points(map)) : cover(map, visit);
      });
    };
    party == Party::leader ? share(0, 1, take_part) : take_part(0);
  }

  /// A thread goes straight to the place that its item has chosen. Lanes and registers have to try each.
  void with_choice(const Map& map, const std::function<void(Ref is_chosen)>& body) {
    if (!map.choice) return body({});
    const Range& range = map.choice->range;
    const Ref chosen = evaluator_.evaluate(map.choice->value, {Point{at_}}, tile_reader(item_)).front().real;
    const auto is_at = [&](const Index& value) {
      at_[range.id] = value;
      return equal(chosen, cast(loops_.number(value), DType::i32));
    };
    if (schedule_.unrolls(map)) {
      for (std::int64_t n = bound(range.begin).constant(); n < bound(range.end).constant(); ++n) body(is_at(n));
    } else if (chosen.lanes() == 1) {
      at_[range.id] = indexer_.variable_for(chosen, range.bounds());
      body({});
    } else {
      loops_.run(bound(range.begin), bound(range.end), 1, range.bounds(), [&](const Index& value) {
        const Ref is_chosen = is_at(value);
        builder_.branch(any(is_chosen), [&] { body(is_chosen); });
      });
    }
  }

  Evaluator::Reducer tile_reader(const Index& item) {
    return [this, item](const Scalar& read, const Tile& points) { return storage_.load(read.tensor(), points, item); };
  }

  /// Takes a map's folds and assignments at some points of the thread's own item, in the lanes that are `chosen`.
  void compute(const Map& map, const Tile& square, Ref is_chosen) {
    if (square.empty()) return;
    ir::NodeMap<Scalar, std::vector<Element>> totals;
    const Evaluator::Reducer read_tiles = tile_reader(item_);
    const Tile inside = without_overhang(map, square);
    if (!map.folds.empty()) {
      const std::int64_t run = folds_in_runs(map) ? local_run(map.folds.front().term.dtype(), target_) : 1;
      totals = take_folds({map, static_cast<int>(batch_.size()), run, schedule_.unrolls(map)}, inside, loops_,
                          evaluator_, read_tiles);
    }
    std::vector<Scalar> wanted;
    for (const auto& [place, value] : map.assignments) wanted.insert(wanted.end(), {value, is_chosen ? place : value});
    const auto values =
        evaluator_.evaluate_tuple(ir::tuple(wanted), inside, [&](const Scalar& read, const Tile& points) {
          return totals.contains(read) ? totals.at(read) : read_tiles(read, points);
        });
    for (std::size_t which = 0; which < map.assignments.size(); ++which) {
      std::vector<Element> elements;
      for (const std::vector<Element>& each : values)
        elements.push_back(select(is_chosen, each[2 * which], each[2 * which + 1]));
      const Scalar& place = map.assignments[which].place;
      if (!batched::is_tile(place.tensor())) {
        evaluator_.store(views_.at(place.tensor()), points_read(place, square), elements);
      } else {
        storage_.store(place.tensor(), points_read(place, is_padded(place.tensor()) ? square : inside), item_,
                       elements);
      }
    }
  }

  /// Whether squares may hang over its edges, and its neighbours lie where a thread can take several at once.
  bool is_padded(const batched::Tile& tile) const {
    const auto slot = schedule_.slots.by_tile.find(tile);
    return slot != schedule_.slots.by_tile.end() && slot->second.run > 1;
  }

  /// Masks off the points of a square that lie past its end.
  Tile without_overhang(const Map& map, Tile square) const {
    for (const Range& range : map.demand ? std::span(map.over) : std::span<const Range>{}) {
      for (Point& point : square) {
        if (point.at[range.id].bounds().hi >= range.longest())
          point.mask = both(point.mask, loops_.number(point.at[range.id]) < loops_.number(range.longest()));
      }
    }
    return square;
  }

  /// A loop that the item's team shares out.
  void share(std::int64_t begin, std::int64_t end, const CountedLoops::Body& body) const {
    loops_.run(member_ + begin, end, schedule_.team, {begin, end - 1}, body);
  }

  /// Those that count, where all ranges are constant by now.
  Tile all_points(const Map& map) const {
    Tile points{Point{at_}};
    for (const Range& range : map.over) {
      Tile longer;
      for (const Point& point : points) {
        for (std::int64_t n = bound(range.begin).constant(); n < bound(range.end).constant(); ++n)
          longer.emplace_back(point).at[range.id] = n;
      }
      points = std::move(longer);
    }
    for (const Index& limit : map.demand ? map.demand->constraints() : std::vector<Index>{})
      std::erase_if(points, [&](const Point& point) { return surely(limit.substitute(point.at).bounds().hi < 0); });
    return points;
  }

  /// The points from `at_` on. Those along the last range are `spacing` apart.
  Tile square_at(const Map& map, Square square, std::int64_t spacing = 1) const {
    Tile points(square.height * square.width, Point{at_});
    const std::size_t rank = map.over.size();
    for (std::int64_t n = 0; n < std::ssize(points); ++n) {
      if (rank >= 2) points[n].at[map.over[rank - 2].id] = at_[map.over[rank - 2].id] + n / square.width;
      if (rank >= 1) points[n].at[map.over.back().id] = at_[map.over.back().id] + n % square.width * spacing;
    }
    return points;
  }

  /// Where a square starts, if the last one moves back to stay inside.
  Index start_inside(const Index& number, std::int64_t side, std::int64_t extent) {
    if (extent % side == 0) return number * side;
    return indexer_.variable_for(apply(Opcode::min, loops_.number(number * side), loops_.number(extent - side)),
                                 {0, extent - side});
  }

  /// The team is a grid over the ranges, each thread of which steps through them.
  void cover(const Map& map, const Visit& visit) {
    const Square square = batched::touches_memory(map) ? transfer_square_of(map, storage_.lanes(), target_)
                                                       : square_of(map, schedule_.team, target_);
    // Where a thread cannot load neighbours at once, neighbouring threads take them.
    const bool is_spread =
        schedule_.team > 1 && !map.over.empty() && !is_padded(map.assignments.front().place.tensor());
    const std::int64_t spacing = is_spread ? map.over.back().longest() / square.width : 1;
    const auto side_of = [&](std::size_t n) {
      return n + 1 == map.over.size() ? square.width : n + 2 == map.over.size() ? square.height : 1;
    };
    std::vector<int> shares(map.over.size());
    int left = schedule_.team;
    for (std::size_t n = map.over.size(); n-- > 0; left /= shares[n]) {
      const auto steps = static_cast<std::uint64_t>(
          ir::ceil_div(map.over[n].longest(), side_of(n) * (map.over[n].is_constant() ? 1 : 2)));
      // The most that leaves few of them idle in the last step.
      const auto fitting = std::bit_ceil(steps) * 3 <= steps * 4 ? std::bit_ceil(steps) : std::bit_floor(steps) / 2;
      shares[n] =
          n == 0 ? left
                 : std::clamp(
                       static_cast<int>(std::max(fitting, std::bit_floor<std::uint64_t>(left / map.over[0].longest()))),
                       1, left);
    }
    const std::vector<Index> digits = ir::unflatten(member_, Sizes(shares.begin(), shares.end()));

    const std::function<void(std::size_t)> step_along = [&](std::size_t n) {
      if (n == map.over.size()) return visit(square_at(map, square, spacing));
      const Range& range = map.over[n];
      const auto take = [&](const Index& value) {
        at_[range.id] = value;
        step_along(n + 1);
      };
      if (side_of(n) == 1)
        return loops_.run(bound(range.begin) + digits[n], bound(range.end), shares[n], range.bounds(), take);
      const std::int64_t squares = ir::ceil_div(range.longest(), side_of(n));
      loops_.run(digits[n], squares, shares[n], {0, squares - 1}, [&](const Index& number) {
        take(range.begin + (is_spread ? number : start_inside(number, side_of(n), range.longest())));
      });
    };
    step_along(0);
  }

  /// The row and column of a square, from its number.
  std::pair<Index, Index> locate(const SquareCover& cover, const Index& number) {
    const SquareCover::Row& top = cover.rows.front();
    const auto is_like_top = [&](const SquareCover::Row& row) { return row.columns == top.columns; };
    if (std::ranges::all_of(cover.rows, is_like_top))
      return {floor_div(number, top.columns.size()) + top.number,
              floor_mod(number, top.columns.size()) + top.columns.lo};
    Ref row = loops_.number(top.number);
    Ref shift = loops_.number(top.columns.lo);
    ir::Interval columns = top.columns;
    std::int64_t first = 0;
    for (const SquareCover::Row& next : cover.rows) {
      const Ref is_reached = loops_.number(first) <= loops_.number(number);
      row = select(is_reached, loops_.number(next.number), row);
      shift = select(is_reached, loops_.number(next.columns.lo - first), shift);
      columns = {std::min(columns.lo, next.columns.lo), std::max(columns.hi, next.columns.hi)};
      first += next.columns.size().example();
    }
    return {indexer_.variable_for(row, {top.number, cover.rows.back().number}),
            indexer_.variable_for(loops_.number(number) + shift, columns)};
  }

  /// On a GPU the last squares hang over, to stay aligned.
  void cover_demand(const Map& map, const Visit& visit) {
    const SquareCover cover = cover_of(map, target_);
    if (cover.rows.empty()) return;
    const std::size_t rank = map.over.size();
    Sizes outer;
    for (std::size_t n = 0; n + 2 < rank; ++n) outer.emplace_back(map.over[n].longest());
    const auto place = [&](const Range& range, const Index& number, std::int64_t side) {
      at_[range.id] = target_.is_gpu() ? number * side : start_inside(number, side, range.longest());
    };
    share(0, ir::element_count(outer) * cover.count(), [&](const Index& task) {
      const auto [row, column] = locate(cover, floor_mod(task, cover.count()));
      std::ranges::copy(ir::unflatten(floor_div(task, cover.count()), outer), at_.begin() + std::ssize(batch_));
      if (rank >= 2) place(map.over[rank - 2], row, cover.square.height);
      if (rank >= 1) place(map.over.back(), column, cover.square.width);
      visit(square_at(map, cover.square));
    });
  }

  /// Neighbouring threads take neighbouring elements, whatever their items, and each has several loads under way.
  void emit_across_items(const Map& map) {
    const auto& [place, value] = map.assignments.front();
    Sizes extents{schedule_.items};
    for (const Range& range : map.over) extents.emplace_back(range.longest());
    std::int64_t width = map.over.empty() ? 1 : std::min(target_.vector_bytes / size_of(place.dtype()), 8);
    while (width > 1 && extents.back() % width != 0) width /= 2;
    extents.back() /= width;
    const std::int64_t strips = ir::element_count(extents);
    const std::int64_t each = ir::ceil_div(strips, threads());
    const bool is_copy = value.op() == Op::load && batched::is_tile(place.tensor());
    const std::int64_t rounds = ir::ceil_div(each, is_copy ? 16 : 3);
    const std::int64_t unroll = ir::ceil_div(each, rounds);

    loops_.run(0, rounds, 1, {0, rounds - 1}, [&](const Index& round) {
      std::vector<std::function<void()>> stores;
      for (std::int64_t n = 0; n < unroll; ++n) {
        const Index strip = thread_ + (round * unroll + n) * threads();
        const std::vector<Index> digits = ir::unflatten(strip, extents);
        for (std::size_t axis = 0; axis < map.over.size(); ++axis)
          at_[map.over[axis].id] = map.over[axis].begin + digits[axis + 1] * (axis + 1 == map.over.size() ? width : 1);
        Tile points = square_at(map, {1, width});
        for (Point& point : points) {
          std::ranges::copy(ir::unflatten(first_item_ + digits[0], batch_), point.at.begin());
          if (strip.bounds().hi >= strips) point.mask = loops_.number(strip) < loops_.number(strips);
        }
        const std::vector<Element> elements = evaluator_.evaluate(
            value, points,
            [&](const Scalar& read, const Tile& at) { return storage_.load_slot(read.tensor(), at, digits[0]); });
        stores.emplace_back([this, &map, points, elements, item = digits[0]] {
          const Scalar& target = map.assignments.front().place;
          if (batched::is_tile(target.tensor()))
            return storage_.store_slot(target.tensor(), points_read(target, points), item, elements);
          evaluator_.store(views_.at(target.tensor()), points_read(target, points), elements);
        });
      }
      for (const auto& store_strip : stores) store_strip();
    });
  }

  const Sizes& batch_;
  const BatchSchedule& schedule_;
  const ir::NodeMap<ir::Definition, View>& views_;
  const Target& target_;
  ir::loop::Builder builder_;
  Indexer indexer_;
  Evaluator evaluator_;
  TileStorage storage_;
  CountedLoops loops_;
  std::vector<Index> at_;  ///< What the variables stand for, here.
  Index thread_;
  Index item_;    ///< The thread's own, in the block; on a CPU, the lane.
  Index member_;  ///< The thread's number in its team.
  Index first_item_;
  Ref is_active_;  ///< If set, maps are skipped unless it holds.
};

}  // namespace

std::vector<TensorLayout> BatchNest::scratch() const {
  std::vector<TensorLayout> parts;
  for (const auto& [pool, size] : schedule.slots.item_sizes) {
    if (pool.is_workspace)
      parts.emplace_back(pool.element, Sizes{schedule.blocks(kernel.batch) * schedule.items * size}, Sizes{1},
                         workspace_alignment);
  }
  return parts;
}

LoweredNest lower(const BatchNest& nest, const Target& target) {
  batched::verify(nest.kernel);
  return BatchLowering(nest, target).run();
}

}  // namespace tensorc::compiler
