#pragma once

// How a kernel over a batch of small matrices is mapped onto a machine. On a CPU the lanes of a vector lie across the
// items, so all code is that of one small matrix, and wastes no lane on an edge or a triangle. On a GPU each item has a
// team of threads, which share out the points of each map. The smallest items need no team: their code is unrolled, and
// their tiles are registers.

#include <cstdint>
#include <map>
#include <optional>

#include "compiler/lower/batched/slots.hpp"

namespace tensorc::compiler {

struct BatchSchedule {
  /// The kernel's statements, in the order and the form in which they run.
  batched::Statements body{};
  int items = 1;            ///< What a block works on at once.
  int team = 1;             ///< Threads for each item.
  std::int64_t rounds = 1;  ///< How many times a block does so.
  bool unrolls_all = false;
  /// Whether all loops are made of maps that are too small to share out, as those along a narrow band are.
  bool is_serial = false;
  /// Whether a GPU's block loads and stores together, with neighbouring threads at neighbouring elements.
  bool coalesces = false;
  ir::NodeSet<batched::Tile> in_registers{};
  /// For all other tiles, and for those in registers that a block loads or stores together.
  Slots slots{};
  double operations = 0;  ///< For one item, in the simplest ones.

  bool unrolls(const batched::Map& map) const;
  Size blocks(const Sizes& batch) const { return ir::ceil_div(ir::element_count(batch), items * rounds); }
};

/// Whether a loop is written out where all is unrolled. One whose passes are all the same stays a loop.
bool can_unroll(const batched::Loop& loop);

/// None if an item does not fit in the target's local memory, unless its large tiles `may_spill` to the workspace.
std::optional<BatchSchedule> choose_schedule(const batched::Kernel& kernel, bool may_spill, const Target& target);

}  // namespace tensorc::compiler
