#include "compiler/lower/batched/storage.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "ir/fail.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

/// The row-major position of constant subscripts, unless they are outside the tile.
std::optional<std::int64_t> position_in(const batched::Tile& tile, const Point& point) {
  std::int64_t position = 0;
  for (int axis = 0; axis < tile.rank(); ++axis) {
    if (!point.at[axis].is_constant()) bug("a tile in registers has a subscript that varies");
    const std::int64_t subscript = point.at[axis].constant();
    if (subscript < 0 || subscript >= tile.shape()[axis]) return std::nullopt;
    position = position * tile.shape()[axis].example() + subscript;
  }
  return position;
}

Tile all_points_of(const batched::Tile& tile) {
  Tile points;
  for (std::int64_t n = 0; n < ir::element_count(tile.shape()); ++n) points.push_back({ir::unflatten(n, tile.shape())});
  return points;
}

}  // namespace

TileStorage::TileStorage(ir::loop::Builder& builder, Indexer& indexer, const BatchSchedule& schedule, Index block,
                         const Target& target)
    : builder_(builder),
      indexer_(indexer),
      schedule_(schedule),
      block_(std::move(block)),
      lanes_(target.is_gpu() ? 1 : schedule.items),
      has_threads_(target.is_gpu() && schedule.items * schedule.team > 1) {
  using Space = ir::loop::Buffer::Space;
  const Space local = target.is_gpu() ? Space::shared : Space::local;
  for (const auto& [pool, size] : schedule.slots.item_sizes) {
    buffers_[pool] =
        builder.add_buffer({.name = fmt::format("{}_{}", pool.is_workspace ? "spilt" : "items", name_of(pool.element)),
                            .element = pool.element,
                            .space = pool.is_workspace ? Space::argument : local,
                            .size = pool.is_workspace ? 0 : size * schedule.items,
                            .has_gaps = true});
  }
}

// Items lie side by side in a vector and in the workspace, and one after another in shared memory.
std::vector<TileStorage::Run> TileStorage::runs_of(const Slot& slot, const Tile& points, const Index& item,
                                                   bool is_load) const {
  struct Row {
    Index start;
    Ref mask;
    std::map<std::int64_t, std::vector<std::size_t>> positions{};
  };
  const std::int64_t item_size = schedule_.slots.item_sizes.at(slot.pool);
  const bool is_side_by_side = lanes_ > 1 || slot.pool.is_workspace;
  Index origin = lanes_ > 1 ? 0 : item * (is_side_by_side ? 1 : item_size);
  if (slot.pool.is_workspace) origin = origin + block_ * (item_size * schedule_.items);

  std::vector<Row> rows;
  for (std::size_t n = 0; n < points.size(); ++n) {
    const auto is_inside = [](const Index& at, std::int64_t extent) {
      return ir::Interval{0, extent - 1}.contains(at.bounds());
    };
    const bool is_safe = std::ranges::equal(points[n].at, slot.extents, is_inside) && is_inside(item, schedule_.items);
    const Ref mask = is_load && is_safe ? Ref{} : points[n].mask;
    const Index offset = slot.offset_of(points[n].at) * (is_side_by_side ? schedule_.items : 1) + origin;
    const Index start = offset - offset.constant();
    auto row =
        std::ranges::find_if(rows, [&](const Row& known) { return known.mask.id == mask.id && known.start == start; });
    if (row == rows.end()) row = rows.insert(row, {start, mask});
    row->positions[offset.constant()].push_back(n);
  }

  std::vector<Run> runs;
  for (const Row& row : rows) {
    for (auto next = row.positions.begin(); next != row.positions.end();) {
      const Index first = row.start + next->first;
      const auto is_whole = [&](std::int64_t length) {
        return first.common_factor() % length == 0 &&
               std::distance(next, row.positions.lower_bound(next->first + length)) == length;
      };
      std::int64_t length = slot.run;
      while (length > 1 && !is_whole(length)) length /= 2;
      Run& run = runs.emplace_back(Run{first, row.mask, {}});
      for (; length > 0; --length) run.positions.push_back(next++->second);
    }
  }
  return runs;
}

ir::loop::Access TileStorage::access(const Slot& slot, const Run& run, int part) const {
  const int spacing = lanes_ > 1 || slot.pool.is_workspace ? schedule_.items : 1;
  const int size = size_of(slot.pool.element);
  const Ref offset = indexer_.evaluate(run.first + part * slot.part_size * spacing);
  if (offset.lanes() == 1)
    return {buffers_.at(slot.pool), offset.id, run.mask.id, lanes_ * static_cast<int>(run.positions.size()) * size};
  // The lanes of a gather have subscripts of their own.
  const Ref lanes = cast(indexer_.evaluate(Index::axis(Indexer::lane, lanes_)), offset.element());
  return {buffers_.at(slot.pool), (offset + lanes).id, run.mask.id, size};
}

std::vector<Element> TileStorage::load_slot(const batched::Tile& tile, const Tile& points, const Index& item) const {
  const Slot& slot = schedule_.slots.by_tile.at(tile);
  std::vector<Element> elements(points.size());
  for (const Run& run : runs_of(slot, points, item, true)) {
    const auto length = static_cast<int>(run.positions.size());
    const auto part = [&](int which) { return builder_.load(access(slot, run, which), length * lanes_); };
    const Element loaded{part(0), ir::is_complex(tile.dtype()) ? part(1) : Ref{}};
    for (int n = 0; n < length; ++n) {
      Element element = loaded.map([&](Ref whole) { return slice(whole, n * lanes_, lanes_); });
      if (tile.dtype() == DType::boolean) element.real = cast(element.real, DType::boolean);
      for (const std::size_t position : run.positions[n]) elements[position] = element;
    }
  }
  return elements;
}

void TileStorage::store_slot(const batched::Tile& tile, const Tile& points, const Index& item,
                             std::span<const Element> elements) const {
  const Slot& slot = schedule_.slots.by_tile.at(tile);
  for (const Run& run : runs_of(slot, points, item, false)) {
    for (int part = 0; part < parts_in(tile.dtype()); ++part) {
      std::vector<Ref> values;
      for (const std::vector<std::size_t>& position : run.positions)
        values.push_back(broadcast(cast(elements[position.front()].part(part), slot.pool.element), lanes_));
      builder_.store(access(slot, run, part), concat(values));
    }
  }
}

std::vector<Element> TileStorage::load(const batched::Tile& tile, const Tile& points, const Index& item) {
  if (!schedule_.in_registers.contains(tile)) return load_slot(tile, points, item);
  const std::map<std::int64_t, Element>& held = registers_[tile];
  std::vector elements(points.size(), constant_element(builder_, false, ir::compute_type(tile.dtype())));
  Tile missing;
  std::vector<std::size_t> places;
  for (std::size_t n = 0; n < points.size(); ++n) {
    const std::optional<std::int64_t> position = position_in(tile, points[n]);
    if (position && held.contains(*position)) {
      elements[n] = held.at(*position);
    } else if (position && in_slots_.contains(tile)) {
      missing.push_back(points[n]);
      places.push_back(n);
    }
  }
  if (missing.empty()) return elements;
  const std::vector<Element> loaded = load_slot(tile, missing, item);
  for (std::size_t n = 0; n < places.size(); ++n) elements[places[n]] = loaded[n];
  return elements;
}

void TileStorage::store(const batched::Tile& tile, const Tile& points, const Index& item,
                        std::span<const Element> elements) {
  if (!schedule_.in_registers.contains(tile)) return store_slot(tile, points, item, elements);
  for (std::size_t n = 0; n < points.size(); ++n)
    registers_[tile][position_in(tile, points[n]).value()] = widened(elements[n]);
}

void TileStorage::publish(const batched::Tile& tile, const Index& item) {
  if (!schedule_.in_registers.contains(tile)) return;
  Tile points;
  std::vector<Element> elements;
  for (const auto& [position, element] : std::exchange(registers_[tile], {})) {
    points.push_back({ir::unflatten(position, tile.shape())});
    elements.push_back(element);
  }
  in_slots_.insert(tile);
  if (points.empty()) return;
  const Use use{&schedule_.slots.by_tile.at(tile), true, true};
  if (!std::ranges::all_of(uses_, &Use::is_by_leader)) synchronize();
  uses_.push_back(use);
  store_slot(tile, points, item, elements);
}

std::vector<batched::Tile> TileStorage::registers_written_by(const batched::Statements& body) const {
  std::vector<batched::Tile> tiles;
  batched::for_each_map(body, [&](const batched::Map& map, bool /*is_in_loop*/) {
    for (const auto& [place, value] : map.assignments) {
      if (schedule_.in_registers.contains(place.tensor()) && std::ranges::count(tiles, place.tensor()) == 0)
        tiles.push_back(place.tensor());
    }
  });
  return tiles;
}

std::vector<Element> TileStorage::carried_by(const batched::Statements& body, const Index& item) {
  std::vector<Element> elements;
  for (const batched::Tile& tile : registers_written_by(body))
    std::ranges::copy(load(tile, all_points_of(tile), item), std::back_inserter(elements));
  return elements;
}

void TileStorage::set_carried(const batched::Statements& body, std::span<const Element> elements) {
  auto next = elements.begin();
  for (const batched::Tile& tile : registers_written_by(body)) {
    for (std::int64_t n = 0; n < ir::element_count(tile.shape()); ++n) registers_[tile][n] = *next++;
  }
}

void TileStorage::begin_step(Party party, std::span<const batched::Tile> read, std::span<const batched::Tile> written) {
  std::vector<Use> uses;
  for (const auto& [tiles, is_write] : {std::pair{read, false}, {written, true}}) {
    for (const batched::Tile& tile : tiles) {
      const bool is_held = schedule_.in_registers.contains(tile);
      // A loop takes the tiles that it writes into its registers.
      if (!is_held || in_slots_.contains(tile))
        uses.push_back({&schedule_.slots.by_tile.at(tile), party == Party::leader,
                        is_write && (!is_held || party == Party::block)});
    }
  }
  const auto meets_others = [&](const Use& use) {
    return std::ranges::any_of(uses_, [&](const Use& other) {
      return (use.is_write || other.is_write) && !(use.is_by_leader && other.is_by_leader) &&
             use.slot->pool == other.slot->pool && use.slot->start < other.slot->start + other.slot->size &&
             other.slot->start < use.slot->start + use.slot->size;
    });
  };
  if (!has_threads_) return;
  if (std::ranges::any_of(uses, meets_others)) synchronize();
  uses_.insert(uses_.end(), uses.begin(), uses.end());
}

void TileStorage::synchronize() {
  if (has_threads_ && !uses_.empty()) builder_.barrier();
  uses_.clear();
}

}  // namespace tensorc::compiler
