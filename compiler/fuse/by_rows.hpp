#pragma once

#include "compiler/fuse/regions.hpp"

namespace tensorc::compiler {

/// Takes reductions over several axes row by row, if tile kernels then store less.
///
///     s = sum[i, j](f(S[i, j]))  ->  R[i] = sum[j](f(S[i, j]));  s = sum[i](R[i])
ir::Program reduce_by_rows(const ir::Program& program, RegionFinder& finder);

}  // namespace tensorc::compiler
