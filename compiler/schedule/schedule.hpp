#pragma once

#include <optional>

#include "compiler/schedule/blocking.hpp"
#include "compiler/schedule/sweep.hpp"

namespace tensorc::compiler {

/// How a nest is mapped onto a machine. The grid runs over its rows, and a team of threads runs along each.
/// A nest with no row axes has rows of one element, and one with no reductions has teams of one.
struct Schedule {
  Sweep grid{};
  Sweep row{};
  ir::NodeMap<ir::Definition, Sweep> reductions{};  ///< For those that are computed once a row, and for `scans`.
  std::vector<NestedScan> scans{};
  std::optional<Blocking> blocking{};  ///< For a product that a block computes together instead.

  /// Whether lanes, and neighbouring threads, lie along a row rather than across several.
  bool along_rows = false;
  /// Whether a task's steps along the grid's last dimension are a `Strip`.
  bool in_strips = false;
  /// Whether a GPU's time is that of one thread's instructions, and not of memory.
  bool is_small = false;
  int team = 1;
  int threads = 1;  ///< In a block.
  bool streams = false;
  int prefetch = 0;  ///< See `ir::loop::Access`.
};

/// Chooses from the nest's layouts and the target's description alone.
Schedule choose_schedule(const Nest& nest, const Target& target);

}  // namespace tensorc::compiler
