#pragma once

// Where a forward and a backward pass are two calls, each tensor that the second needs of the first is either saved or
// computed again. The cheapest choice is a least cut in their graph. For attention it saves the inputs, the result and
// each row's statistics, and makes the scores again.

#include <functional>
#include <vector>

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

struct Passes {
  std::vector<ir::Definition> forward;   ///< What the forward pass must compute.
  std::vector<ir::Definition> kept;      ///< Those of them that can be saved with no copy.
  std::vector<ir::Definition> backward;  ///< What the backward pass must have.
  /// The inputs that the backward pass alone has, such as the cotangents.
  ir::NodeSet<ir::Definition> late;
  /// Whether a tensor can be handed over. Each path from an input that is not late must have one that can.
  std::function<bool(const ir::Definition&)> can_be_saved;
  /// Those whose last bits decide something. One is computed again only if it is far larger than its operands.
  ir::NodeSet<ir::Definition> decided{};
};

/// The tensors that the backward pass has, each after those that it reads.
struct Saving {
  std::vector<ir::Definition> saved;  ///< Inputs are among these.
  std::vector<ir::Definition> computed;
};

Saving choose_saving(const Passes& passes, const CostModel& cost);

}  // namespace tensorc::compiler
