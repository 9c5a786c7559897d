#pragma once

// Where the tiles of a batch's items lie in memory.

#include <compare>
#include <cstdint>
#include <map>
#include <span>

#include "compiler/target.hpp"
#include "ir/tile/batched/kernel.hpp"

namespace tensorc::compiler {

namespace batched = ir::tile::batched;

/// The side of the squares that a GPU's thread computes, and the most elements that it loads at once.
inline constexpr std::int64_t local_side = 4;

/// The memory for elements of one type: a block's own (the stack, or shared memory), or its part of the workspace.
struct Pool {
  DType element;
  bool is_workspace;

  friend auto operator<=>(const Pool&, const Pool&) = default;
};

/// Where a tile is among one item's elements of a pool.
struct Slot {
  Pool pool;
  Sizes extents;           ///< The tile's, with room for squares that hang over the edge.
  std::int64_t run;        ///< The most neighbours that a thread takes at once.
  std::int64_t pitch;      ///< From a row to the next.
  std::int64_t skew;       ///< More, after each `local_side` rows, so that a column of squares spreads over the banks.
  std::int64_t part_size;  ///< The imaginary parts follow the real ones.
  std::int64_t size;       ///< Of all parts.
  std::int64_t start = 0;

  ir::Index offset_of(std::span<const ir::Index> subscripts) const;
};

struct Slots {
  ir::NodeMap<batched::Tile, Slot> by_tile{};
  std::map<Pool, std::int64_t> item_sizes{};  ///< The elements that one item takes.

  std::int64_t local_bytes() const;
};

struct SlotRequest {
  /// These need a slot only from the first map that loads or stores them together with memory.
  ir::NodeSet<batched::Tile> in_registers{};
  bool coalesces = false;       ///< If not, they need none.
  bool has_runs = false;        ///< Whether threads may take several elements at once.
  bool spills = false;          ///< Whether large tiles go to the workspace.
  std::int64_t bank_bytes = 0;  ///< In shared memory, an item takes an odd multiple of these, or else of a run.
};

/// A tile's memory is used again after the last statement that needs it.
Slots allot_slots(const batched::Statements& body, const SlotRequest& request, const Target& target);

/// How many neighbours of this type a GPU's thread can take from shared memory at once.
std::int64_t local_run(DType dtype, const Target& target);

/// The side of a GPU's square along an axis.
inline std::int64_t gpu_side(std::int64_t extent) { return extent > 2 ? local_side : extent; }

/// The tiles that a map reads or writes.
std::vector<batched::Tile> tiles_in(const batched::Map& map);

}  // namespace tensorc::compiler
