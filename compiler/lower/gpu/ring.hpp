// Slots of shared memory that go round between a pipeline's producer and its consumers. Each slot has a barrier whose
// phase ends when it is full, and one whose phase ends when all consumers are done with it.
#pragma once

#include <string>

#include "compiler/lower/gpu/shared_matrix.hpp"

namespace tensorc::compiler {

/// Counts the uses of some barriers, which are taken in turn.
class PhaseCursor {
 public:
  /// Declares its variable. Those that await an empty slot start `is_ahead`, so that their first round does not wait.
  PhaseCursor(TileBlock& block, int slots, Ref is_ahead);

  /// Waits at the next of these barriers, and returns its number.
  ir::Index await_next(ir::loop::BufferId barriers, const ir::Index& first = {}) const;

 private:
  TileBlock* block_;
  int slots_;
  ir::loop::VariableId uses_;  ///< Modulo two rounds.
};

ir::loop::BufferId add_barriers(TileBlock& block, const std::string& name, int count, int arrivals);
/// One thread of each subgroup arrives.
void arrive_as_subgroup(TileBlock& block, ir::loop::BufferId barriers, const ir::Index& number);

class Ring {
 public:
  /// Each slot has a tile of these factors, each of which is a dot and the variable of its side.
  Ring(TileBlock& block, const std::string& name, std::span<const std::pair<ir::tile::Dot, int>> factors, int slots);

  const SharedFactors& factors() const { return factors_; }
  /// Whether one thread can fill it.
  bool takes_only_boxes() const { return takes_only_boxes_; }

  /// Each side calls this once, before its other calls.
  void rewind(bool is_producer);
  /// Fills the next slot, once it is empty.
  void produce(const ir::Index& first_column, const ir::Index& first_inner);
  /// Waits until the next slot is full, and returns it.
  ir::Index acquire();
  void release(const ir::Index& slot);

 private:
  TileBlock& block_;
  SharedFactors factors_;
  int slots_;
  bool takes_only_boxes_ = true;
  ir::loop::BufferId full_;
  ir::loop::BufferId empty_;
  std::optional<PhaseCursor> cursor_;
};

}  // namespace tensorc::compiler
