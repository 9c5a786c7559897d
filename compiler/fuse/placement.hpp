#pragma once

#include <vector>

#include "ir/tile/kernel.hpp"

namespace tensorc::compiler {

/// A way to see a tensor's axes as a batch, rows and maybe an inner variable.
struct Placement {
  std::int64_t batch;
  std::int64_t rows;
  ir::Scalar read;  ///< The load that reaches each element once.
};

/// Those with the most rows come first, and those with an inner variable before those without. The batch is all other
/// axes in their own order, or else in `any_order`.
std::vector<Placement> placements_of(const ir::Definition& tensor, bool any_order);

}  // namespace tensorc::compiler
