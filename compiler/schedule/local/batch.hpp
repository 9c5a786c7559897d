#pragma once

// A batch of small matrices that goes through several definitions in one kernel: the planner's request to the
// scheduler. Each item of the batch has its tensors in local memory: shared memory on a GPU, the stack on a CPU.

#include <cstdint>
#include <vector>

#include "compiler/schedule/nest.hpp"
#include "ir/zone.hpp"

namespace tensorc::compiler {

/// One pass over a tensor, whose leading axes are the batch. It reads local tensors only at the same item.
struct Stage {
  enum class Action : std::uint8_t {
    fill,        ///< Sets the local tensor to `value`.
    reduce,      ///< Sets it to the combination of `value` over its reduced variables.
    factor,      ///< Turns it into its Cholesky factor.
    substitute,  ///< Solves for it, with the lower triangle that `value` loads. For an upper one, rows count backward.
    write,       ///< Sets the result that `tensor` names to `value`.
  };

  Action action;
  ir::Definition tensor;
  ir::Scalar value;
  /// Outside this zone, what the stage leaves in the tensor has no effect.
  ir::Zone demand;

  bool starts_tensor() const { return action == Action::fill || action == Action::reduce; }
};

struct Batch {
  Sizes shape;
  std::vector<Stage> stages;

  std::vector<Argument> arguments{};
  ir::NodeMap<ir::Definition, View> results{};
  /// The tensors that are read from memory. All others are local.
  ir::NodeMap<ir::Definition, View> stored{};

  int rank() const { return static_cast<int>(shape.size()); }
  /// The shape of one item of a tensor.
  Sizes item_of(const ir::Definition& tensor) const { return {tensor.shape().begin() + rank(), tensor.shape().end()}; }
};

}  // namespace tensorc::compiler
