#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "compiler/schedule/local/batch.hpp"
#include "compiler/target.hpp"

namespace tensorc::compiler {

/// The side of a GPU's tiles, and the most elements that it takes from local memory at once.
inline constexpr std::int64_t local_side = 4;

/// Where a tensor is among one item's elements of a type.
struct Slot {
  DType element;
  Sizes extents;           ///< The item's, with room for tiles that hang over the edge.
  std::int64_t pitch;      ///< From a row to the next.
  std::int64_t skew;       ///< More, after each `local_side` rows, so that a column of tiles spreads over the banks.
  std::int64_t part_size;  ///< The imaginary parts follow the real ones.
  std::int64_t start = 0;
  std::optional<std::int64_t> last_row{};  ///< If set, rows are stored from this one backward.

  /// The subscripts as they are stored.
  std::vector<ir::Index> place_of(std::span<const ir::Index> subscripts) const;
  ir::Index offset_of(std::span<const ir::Index> place) const;
};

/// The tiles of a reduction's last two axes that meet its demand, row by row.
struct LocalTiling {
  struct Row {
    std::int64_t number;
    ir::Interval columns;
  };

  std::int64_t height;
  std::int64_t width;
  std::vector<Row> rows{};

  std::int64_t count() const;
};

/// On a CPU the lanes of a vector lie across the items, so all code is that of one small matrix, and wastes no lane on
/// an edge or a triangle. On a GPU each item has a team of threads, which share out its tiles.
struct LocalSchedule {
  int items = 1;            ///< What a block works on at once.
  int team = 1;             ///< Threads for each item.
  std::int64_t rounds = 1;  ///< How many times a block does so.
  ir::NodeMap<ir::Definition, Slot> slots{};
  std::map<DType, std::int64_t> item_sizes{};  ///< The elements of each type that one item takes.
  ir::NodeMap<ir::Definition, LocalTiling> tilings{};
  double operations = 0;  ///< For one item, in the simplest ones.
};

/// None if an item does not fit in the target's local memory.
std::optional<LocalSchedule> choose_schedule(const Batch& batch, const Target& target);

/// How many neighbours of this type a thread takes from local memory at once.
std::int64_t local_run(DType dtype, const Target& target);

}  // namespace tensorc::compiler
