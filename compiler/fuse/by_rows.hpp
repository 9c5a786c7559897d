#pragma once

#include "compiler/fuse/regions.hpp"

namespace tensorc::compiler {

/// Takes reductions over several axes row by row, if tile kernels then store less.
///
///     s = sum[i, j](f(S[i, j]))  ->  R[i] = sum[j](f(S[i, j]));  s = sum[i](R[i])
///
/// So the gradient of a key that several heads share is a product for each of them, and then their sum.
ir::Program reduce_by_rows(const ir::Program& program, RegionFinder& finder);

}  // namespace tensorc::compiler
