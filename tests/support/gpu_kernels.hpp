#pragma once

#include <vector>

#include "tests/support/sample_kernels.hpp"

namespace tensorc::testing {

/// Moves 16 lanes a block, aligned to `alignment` bytes: masked and not, streaming and in place, and in two branches.
SampleKernel wide_accesses(DType dtype, int alignment);

/// That for several types, with kernels whose threads cooperate, and kernels that tempt a C printer to inline wrongly.
std::vector<SampleKernel> gpu_kernels();

}  // namespace tensorc::testing
