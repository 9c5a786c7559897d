#pragma once

#include "compiler/fuse/regions.hpp"

namespace tensorc::compiler {

/// Computes anew the few elements that are read of a matrix, if tile kernels can then do without storing it. An element
/// that goes into a comparison is still read, since a sum in another order may differ in its last bits.
///
///     S[i, j] = sum[k](H[i, k] * W[j, k]);  loss[i] = logsumexp[j](S[i, j]) - S[i, y[i]]
///  -> p[i] = sum[k](H[i, k] * W[y[i], k]);  loss[i] = logsumexp[j](S[i, j]) - p[i]
ir::Program pick_elements(const ir::Program& program, RegionFinder& finder, const CostModel& cost);

}  // namespace tensorc::compiler
