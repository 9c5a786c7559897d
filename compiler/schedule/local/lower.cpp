#include "compiler/schedule/local/lower.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/schedule/evaluator.hpp"
#include "compiler/schedule/local/reduction.hpp"
#include "compiler/schedule/local/solvers.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::loop::Opcode;

class BatchLowering {
 public:
  BatchLowering(const Batch& batch, const Target& target)
      : batch_(batch),
        target_(target),
        schedule_(choose_schedule(batch, target).value()),
        indexer_(builder_, target, target.local_bytes),
        evaluator_(builder_, indexer_, Memory(builder_, indexer_, batch.arguments, target, 0), batch.stored),
        shop_(builder_, indexer_, schedule_, target) {}

  LoweredNest run() && {
    const Size count = ir::element_count(batch_.shape);
    const Size groups = ir::ceil_div(count, schedule_.items);
    const DType type = indexer_.scalar_type(count + schedule_.items);
    const auto emit_group = [&](Ref group) {
      // The last group moves back over the one before it, and stores the same values again, rather than be masked.
      const Ref last = builder_.size(count - schedule_.items, type);
      first_item_ = indexer_.variable_for(apply(Opcode::min, group * schedule_.items, last),
                                          {0, upper_bound(count) - schedule_.items});
      emit_stages();
      return group + 1;
    };
    const Ref block = cast(builder_.block(), type);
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

  bool is_stored(const Definition& tensor) const { return batch_.stored.contains(tensor); }

  bool only_copies_in(const Stage& stage) const {
    return stage.action == Stage::Action::fill &&
           std::ranges::all_of(ir::tensors_in(stage.value), [&](const Definition& read) { return is_stored(read); });
  }

  bool touches_memory(const Stage& stage) const {
    return stage.action == Stage::Action::write ||
           std::ranges::any_of(ir::tensors_in(stage.value), [&](const Definition& read) { return is_stored(read); });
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

  Evaluator::Reducer read_local(const Index& item) const {
    return [this, item](const Scalar& read, const Tile& points) {
      const Definition& tensor = read.tensor();
      return shop_.load(tensor, places_of(tensor, points, item));
    };
  }

  /// For a tile in one item.
  std::vector<Element> evaluate(const Scalar& value, const Tile& tile, const Index& item) {
    return evaluator_.evaluate(value, tile, read_local(item));
  }

  void store(const Stage& stage, const Tile& tile, const Index& item, std::span<const Element> elements) {
    if (stage.action != Stage::Action::write)
      return shop_.store(stage.tensor, places_of(stage.tensor, tile, item), elements);
    evaluator_.store(batch_.results.at(stage.tensor), tile, elements);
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
    Sizes extents = batch_.item_of(stage.tensor);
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
        for (Point& point : read) {
          if (!within.empty() && point.at.back().bounds().hi >= columns)
            point.mask = both(point.mask, shop_.number(point.at.back()) < shop_.number(columns));
        }
        stores.emplace_back(
            [&, tile, item, elements = evaluate(stage.value, read, item)] { store(stage, tile, item, elements); });
      }
      for (const auto& store_strip : stores) store_strip();
    });
  }

  /// A strip is as long as a vector if it can be, so that memory is read and written by transposing squares.
  void emit_map_across_lanes(const Stage& stage) {
    const Sizes item = batch_.item_of(stage.tensor);
    const std::int64_t columns = item.empty() ? 1 : item.back();

    const auto width = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
        std::min<std::int64_t>(columns, touches_memory(stage) ? std::min(shop_.lanes(), 8) : 1)));
    const std::int64_t strips = ir::ceil_div(columns, width);
    shop_.share(0, ir::element_count(item) / columns, [&](const Index& row) {
      shop_.share(0, strips, [&](const Index& strip) {
        std::vector<Index> within;
        if (!item.empty()) {
          within = ir::unflatten(row, Sizes(item.begin(), item.end() - 1));
          within.push_back(start_of(strip, width, columns));
        }
        const Tile tile = strip_at(shop_.item(), within, width);
        store(stage, tile, shop_.item(), evaluate(stage.value, tile, shop_.item()));
      });
    });
  }

  /// The row and column of a tile, from its number.
  std::pair<Index, Index> locate(const LocalTiling& tiling, const Index& number) {
    const LocalTiling::Row& top = tiling.rows.front();
    const auto is_like_top = [&](const LocalTiling::Row& row) { return row.columns == top.columns; };
    if (std::ranges::all_of(tiling.rows, is_like_top))
      return {floor_div(number, top.columns.size()) + top.number,
              floor_mod(number, top.columns.size()) + top.columns.lo};
    Ref row = shop_.number(top.number);
    Ref shift = shop_.number(top.columns.lo);
    ir::Interval columns = top.columns;
    std::int64_t first = 0;
    for (const LocalTiling::Row& next : tiling.rows) {
      const Ref is_reached = shop_.number(first) <= shop_.number(number);
      row = select(is_reached, shop_.number(next.number), row);
      shift = select(is_reached, shop_.number(next.columns.lo - first), shift);
      columns = {std::min(columns.lo, next.columns.lo), std::max(columns.hi, next.columns.hi)};
      first += next.columns.size().example();
    }
    return {indexer_.variable_for(row, {top.number, tiling.rows.back().number}),
            indexer_.variable_for(shop_.number(number) + shift, columns)};
  }

  void emit_reduction(const Stage& stage) {
    const LocalTiling& tiling = schedule_.tilings.at(stage.tensor);
    const Sizes item = batch_.item_of(stage.tensor);
    const auto rank = std::ssize(item);
    const Sizes outer(item.begin(), item.end() - std::min<std::int64_t>(rank, 2));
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
      store(stage, tile, shop_.item(),
            reduce_tile(shop_, evaluator_, read_local(shop_.item()), stage, batch_.rank(), tile));
    });
  }

  const Batch& batch_;
  const Target& target_;
  LocalSchedule schedule_;
  ir::loop::Builder builder_;
  Indexer indexer_;
  Evaluator evaluator_;
  Workshop shop_;
  Index first_item_;
};

}  // namespace

LoweredNest lower(const Batch& batch, const Target& target) { return BatchLowering(batch, target).run(); }

}  // namespace tensorc::compiler
