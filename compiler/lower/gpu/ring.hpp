// Slots of shared memory that go round between a pipeline's producer and its consumers. Each slot has a barrier whose
// phase ends when it is full, and one whose phase ends when all consumers are done with it.
#pragma once

#include <string>

#include "compiler/lower/gpu/shared_matrix.hpp"

namespace tensorc::compiler {

class Ring {
 public:
  Ring(TileBlock& block, const std::string& name, std::span<const StagedMatrix> matrices, int slots);

  const SharedFactors& factors() const { return factors_; }
  /// Whether one thread can fill it.
  bool takes_only_boxes() const { return takes_only_boxes_; }

  /// Each side calls this once, before its other calls.
  void rewind(bool is_producer);
  /// Fills the next slot, once it is empty.
  void produce(const ir::Index& first_column, const ir::Index& first_inner);
  /// Waits until the next slot is full, and returns it. Products need more of a wait than loads do.
  ir::Index acquire(bool is_for_products = true);
  void release(const ir::Index& slot, Ref is_held = {});

 private:
  /// Waits at the barrier of the next slot, and returns that.
  ir::Index await_next(ir::loop::BufferId barriers);

  TileBlock& block_;
  SharedFactors factors_;
  int slots_;
  bool takes_only_boxes_ = true;
  ir::loop::BufferId full_;
  ir::loop::BufferId empty_;
  ir::loop::VariableId uses_ = 0;  ///< Of slots, modulo two rounds.
};

}  // namespace tensorc::compiler
