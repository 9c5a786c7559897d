// Two sweeps that compute the same products, one along each axis, become one where a thread can take all rows of an
// item. The guest's sums over its columns are then sums over the host's rows:
//
//     host   dK[j] += dot[k](T[j, k], Q[k])
//     guest  dQ[j] += dot[k](T[k, j], K[k])    ->    dQ[k] += dot[j](T[j, k], K[j])
#pragma once

#include <optional>

#include "compiler/fuse/merge.hpp"
#include "compiler/target.hpp"

namespace tensorc::compiler {

struct Crosswise {
  ir::tile::Kernel kernel;
  MergedValues merged;  ///< The guest's results.
  double slowing;       ///< Against the host alone.
};

/// For kernels from `SweepBuilder`. What the guest's parts store are new inputs, as in `store_parts`.
std::optional<Crosswise> join_crosswise(const ir::tile::Kernel& host, ir::tile::Kernel guest, const MergeRules& rules,
                                        const Target& target, int& next_position);

}  // namespace tensorc::compiler
