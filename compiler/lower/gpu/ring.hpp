// Slots of shared memory that go round between a pipeline's producer and its consumers. Each slot has a barrier whose
// phase ends when it is full, and one whose phase ends when all consumers are done with it.
#pragma once

#include <string>

#include "compiler/lower/gpu/shared_matrix.hpp"

namespace tensorc::compiler {

class Ring {
 public:
  /// A product reads for a whole subgroup, and needs a fence after plain writes. Loads are each thread's own.
  enum class Readers : std::uint8_t { products, loads };

  Ring(TileBlock& block, const std::string& name, std::span<const StagedMatrix> matrices, int slots, Readers readers);

  const SharedFactors& factors() const { return factors_; }
  int slots() const { return slots_; }
  /// Whether one thread can fill it.
  bool takes_only_boxes() const { return takes_only_boxes_; }

  /// Each side calls this once, before its other calls.
  void rewind(bool is_producer);
  /// Fills the next slot, once it is empty.
  void produce(const ir::Index& first_column, const ir::Index& first_inner);
  /// Waits until the next slot is full, and returns it.
  ir::Index acquire();
  void release(const ir::Index& slot, Ref is_held = {});

 private:
  /// Waits at the barrier of the next slot, and returns that.
  ir::Index await_next(ir::loop::BufferId barriers);

  TileBlock& block_;
  SharedFactors factors_;
  int slots_;
  Readers readers_;
  bool takes_only_boxes_ = true;
  ir::loop::BufferId full_;
  ir::loop::BufferId empty_;
  ir::loop::VariableId uses_ = 0;  ///< Of slots, modulo two rounds.
};

}  // namespace tensorc::compiler
