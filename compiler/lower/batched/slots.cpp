#include "compiler/lower/batched/slots.hpp"

#include <algorithm>
#include <utility>

#include "compiler/arena.hpp"
#include "compiler/schedule/memory.hpp"
#include "ir/layout.hpp"

namespace tensorc::compiler {
namespace {

/// Where others spill, a tile of up to so many bytes stays in local memory; in WGSL, a few of them fill that.
constexpr std::int64_t local_bytes_per_kept_byte = 128;

DType slot_element(DType dtype) { return stored_type(ir::compute_type(dtype)); }

/// What makes a stride an odd number of `unit`s, so that its multiples fall in different banks or cache sets.
std::int64_t odd_multiple(std::int64_t stride, std::int64_t unit) { return (ir::ceil_div(stride, unit) | 1) * unit; }

/// The tiles that a loop writes in another way than row by row, whose threads therefore go down columns.
ir::NodeSet<batched::Tile> walked_by_columns(const batched::Statements& body) {
  ir::NodeSet<batched::Tile> tiles;
  batched::for_each_map(body, [&](const batched::Map& map, bool is_in_loop) {
    for (const auto& [place, value] : map.assignments) {
      if (is_in_loop && !place.subscripts().empty() &&
          (map.over.empty() || !map.over.back().is_constant() ||
           place.subscripts().back() != map.over.back().variable()))
        tiles.insert(place.tensor());
    }
  });
  return tiles;
}

Slot slot_for(const batched::Tile& tile, const SlotRequest& request, bool has_runs, const Target& target) {
  Sizes extents = tile.shape();
  const bool spills = request.spills && ir::element_count(extents) * size_of(tile.dtype()) * local_bytes_per_kept_byte >
                                            target.local_bytes;
  has_runs = has_runs && !spills;
  for (Size& extent : std::span(extents).last(has_runs ? std::min<std::size_t>(extents.size(), 2) : 0))
    extent = ir::round_up(extent, gpu_side(extent));
  const std::int64_t columns = extents.empty() ? 1 : extents.back();
  const std::int64_t rows = ir::element_count(extents) / columns;
  const std::int64_t run = has_runs ? local_run(tile.dtype(), target) : 1;
  const bool is_dense = has_runs || extents.size() < 2 || columns < (target.is_gpu() && !spills ? 4 : 16);
  const std::int64_t pitch = is_dense ? columns : odd_multiple(columns, 1);
  const std::int64_t skew = has_runs ? odd_multiple(local_side * pitch, run) - local_side * pitch : 0;
  const std::int64_t size = ir::round_up(rows * pitch + (rows - 1) / local_side * skew, run);
  return {{slot_element(tile.dtype()), spills}, std::move(extents), run, pitch, skew, size,
          size * parts_in(tile.dtype())};
}

}  // namespace

ir::Index Slot::offset_of(std::span<const ir::Index> subscripts) const {
  if (subscripts.empty()) return start;
  const ir::Index row = ir::offset_of(subscripts.first(subscripts.size() - 1),
                                      ir::row_major_strides(Sizes(extents.begin(), extents.end() - 1)));
  const ir::Index offset = row * pitch + subscripts.back() + start;
  return skew == 0 ? offset : offset + floor_div(row, local_side) * skew;
}

std::int64_t Slots::local_bytes() const {
  std::int64_t bytes = 1;
  for (const auto& [pool, size] : item_sizes) bytes += pool.is_workspace ? 0 : size * size_of(pool.element);
  return bytes;
}

std::int64_t local_run(DType dtype, const Target& target) {
  return target.is_gpu() ? std::min<std::int64_t>(target.vector_bytes / size_of(slot_element(dtype)), local_side) : 1;
}

std::vector<batched::Tile> tiles_in(const batched::Map& map) {
  std::vector<batched::Tile> tiles;
  for (const ir::Scalar& read : batched::reads_of(map)) tiles.push_back(read.tensor());
  for (const auto& [place, value] : map.assignments) tiles.push_back(place.tensor());
  std::erase_if(tiles, [](const ir::Definition& tensor) { return !batched::is_tile(tensor); });
  return tiles;
}

Slots allot_slots(const batched::Statements& body, const SlotRequest& request, const Target& target) {
  std::vector<std::vector<batched::Tile>> wanted(body.size());
  ir::NodeMap<batched::Tile, std::size_t> last_use;
  for (std::size_t n = 0; n < body.size(); ++n) {
    batched::for_each_map({&body[n], 1}, [&](const batched::Map& map, bool /*is_in_loop*/) {
      const bool is_shared = request.coalesces && batched::touches_memory(map);
      for (const batched::Tile& tile : tiles_in(map)) {
        last_use[tile] = n;
        if (is_shared || !request.in_registers.contains(tile)) wanted[n].push_back(tile);
      }
    });
  }

  const ir::NodeSet<batched::Tile> by_columns = walked_by_columns(body);
  const auto grain_of = [&](Pool pool) {
    return request.has_runs && !pool.is_workspace ? local_run(pool.element, target) : 1;
  };
  Slots slots;
  std::map<Pool, Arena> arenas;
  for (std::size_t n = 0; n < body.size(); ++n) {
    for (const batched::Tile& tile : wanted[n]) {
      if (slots.by_tile.contains(tile)) continue;
      const bool has_runs = request.has_runs && (request.in_registers.contains(tile) || !by_columns.contains(tile));
      Slot slot = slot_for(tile, request, has_runs, target);
      slot.start = arenas.try_emplace(slot.pool, grain_of(slot.pool)).first->second.take(slot.size);
      slots.by_tile.emplace(tile, std::move(slot));
    }
    for (const auto& [tile, slot] : slots.by_tile) {
      if (last_use.at(tile) == n) arenas.at(slot.pool).release(slot.start);
    }
  }
  for (const auto& [pool, arena] : arenas) {
    const bool has_banks = target.is_gpu() && !pool.is_workspace;
    slots.item_sizes[pool] =
        has_banks ? odd_multiple(arena.size(), std::max(grain_of(pool), request.bank_bytes / size_of(pool.element)))
                  : std::int64_t{arena.size()};
  }
  return slots;
}

}  // namespace tensorc::compiler
