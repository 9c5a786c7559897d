#pragma once

#include <vector>

#include "compiler/lower/batched/schedule.hpp"
#include "compiler/schedule/lower.hpp"

namespace tensorc::compiler {

/// A kernel over a batch of small matrices, how it is mapped onto the machine, and where its tensors are.
struct BatchNest {
  batched::Kernel kernel;
  BatchSchedule schedule;
  std::vector<Argument> arguments{};
  ir::NodeMap<ir::Definition, View> views{};

  /// The parts of the workspace that the kernel takes after its arguments, for the tiles that it spills.
  std::vector<TensorLayout> scratch() const;
};

/// The one lowering for all routines and all targets.
LoweredNest lower(const BatchNest& nest, const Target& target);

}  // namespace tensorc::compiler
