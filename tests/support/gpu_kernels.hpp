#pragma once

#include <vector>

#include "tests/support/sample_kernels.hpp"

namespace tensorc::testing {

/// Moves 16 lanes a block, aligned to `alignment` bytes: masked and not, streaming and in place, and in two branches.
SampleKernel wide_accesses(DType dtype, int alignment);

/// That for several types, with kernels whose threads cooperate, and kernels that tempt a C printer to inline wrongly.
std::vector<SampleKernel> gpu_kernels();

/// The third argument is the product of the first, 16 x 16, and the second, 16 x 8, whose last three rows count as
/// zero. They reach tensor cores by asynchronous copies of `copy_bytes` and loads of matrices, so it needs sm_80.
SampleKernel pipelined_product(DType half, int copy_bytes);

/// Rounds pairs of f32 to words of two halves, and takes such words apart. It has one thread a block.
SampleKernel paired_halves(DType half);

}  // namespace tensorc::testing
