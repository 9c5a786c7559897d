#pragma once

#include <map>
#include <span>
#include <vector>

#include "compiler/lower/batched/schedule.hpp"
#include "compiler/schedule/tile.hpp"

namespace tensorc::compiler {

/// The tiles of a block's items, in registers and in memory, and the barriers that order the threads' use of that.
class TileStorage {
 public:
  /// Declares a buffer for each pool, in their order. Those in the workspace are further arguments of the kernel.
  TileStorage(ir::loop::Builder& builder, Indexer& indexer, const BatchSchedule& schedule, ir::Index block,
              const Target& target);

  int lanes() const { return lanes_; }

  /// At points of a tile, in the item that is the thread's own, or on a CPU the lane. A place that is inside the slot
  /// is read whatever its mask, and so may give what nothing wrote.
  std::vector<Element> load(const batched::Tile& tile, const Tile& points, const ir::Index& item);
  void store(const batched::Tile& tile, const Tile& points, const ir::Index& item, std::span<const Element> elements);

  /// The same for any item of the block. A tile in registers must be `published` first.
  std::vector<Element> load_slot(const batched::Tile& tile, const Tile& points, const ir::Index& item) const;
  void store_slot(const batched::Tile& tile, const Tile& points, const ir::Index& item,
                  std::span<const Element> elements) const;
  /// Moves a tile from the registers to its slot.
  void publish(const batched::Tile& tile, const ir::Index& item);

  /// The elements of those tiles in registers that some statements write, which a loop has to carry; and the way back.
  std::vector<Element> carried_by(const batched::Statements& body, const ir::Index& item);
  void set_carried(const batched::Statements& body, std::span<const Element> elements);

  /// Who takes part in a step: just the first thread of each item, the item's team, or the block across its items.
  enum class Party : std::uint8_t { leader, team, block };
  /// Comes before each step, and emits a barrier if that could meet what other threads have done since the last one.
  void begin_step(Party party, std::span<const batched::Tile> read, std::span<const batched::Tile> written);
  /// Emits one if anything has been done since.
  void synchronize();

 private:
  /// Neighbours in memory, each with the positions in a list of points where it stands.
  struct Run {
    ir::Index first;
    Ref mask;
    std::vector<std::vector<std::size_t>> positions;
  };
  struct Use {
    const Slot* slot;
    bool is_by_leader;
    bool is_write;
  };

  std::vector<Run> runs_of(const Slot& slot, const Tile& points, const ir::Index& item, bool is_load) const;
  ir::loop::Access access(const Slot& slot, const Run& run, int part) const;
  std::vector<batched::Tile> registers_written_by(const batched::Statements& body) const;

  ir::loop::Builder& builder_;
  Indexer& indexer_;
  const BatchSchedule& schedule_;
  ir::Index block_;
  int lanes_;
  bool has_threads_;
  std::map<Pool, ir::loop::BufferId> buffers_;
  /// By row-major position. An element that is not here is in the slot if the tile is `in_slots_`, or else undefined.
  ir::NodeMap<batched::Tile, std::map<std::int64_t, Element>> registers_;
  ir::NodeSet<batched::Tile> in_slots_;
  std::vector<Use> uses_;  ///< Since the last barrier.
};

}  // namespace tensorc::compiler
