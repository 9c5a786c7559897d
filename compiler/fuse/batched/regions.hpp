#pragma once

#include <functional>
#include <vector>

#include "compiler/fuse/regions.hpp"
#include "compiler/lower/batched/lower.hpp"

namespace tensorc::compiler {

struct BatchRegion {
  BatchNest nest;  ///< With no arguments yet.
  double flops;
  double bytes;
};

/// Whether some other way to compute these members beats a kernel that takes so many seconds.
using Rival = std::function<bool(std::span<const ir::Definition> members, double seconds)>;

/// Finds the parts of a program that take a batch of small matrices through products and routines item by item, and
/// that are faster as one kernel each, also than the `streamed` regions would be. A call that only a kernel can take is
/// always in one, with all of its results. No two of them depend on each other both ways.
std::vector<BatchRegion> find_batch_regions(const ir::Program& program, std::span<const Region> streamed,
                                            const Rival& is_beaten, const Layouts& layouts, const CostModel& cost);

}  // namespace tensorc::compiler
