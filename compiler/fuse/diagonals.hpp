#pragma once

#include "compiler/fuse/regions.hpp"

namespace tensorc::compiler {

/// Takes a sum along the diagonals of a matrix, such as the gradient of a relative bias, in two stages, if tile kernels
/// then store less. The first adds up strips of n columns, each shifted by n rows, which a sweep of items can do:
///
///     s[d] = sum[k](M[d + k, k])  ->  R[e, r] = sum[t](M[n t + e, n t + r]);  s[d] = sum[r](R[d + r, r])
ir::Program reduce_diagonals_by_strips(const ir::Program& program, RegionFinder& finder);

}  // namespace tensorc::compiler
