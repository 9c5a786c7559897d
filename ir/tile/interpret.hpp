#pragma once

#include <cstdint>
#include <span>

#include "ir/tensor/interpret.hpp"
#include "ir/tile/kernel.hpp"

namespace tensorc::ir::tile {

/// The reference for what a kernel means, with the numbers of the tensor IR's interpreter. It takes `step` columns at a
/// time, and each row skips the tiles that are absent for it. The views are for `operands_of` and `results_of`.
void interpret(const Kernel& kernel, std::int64_t step, std::span<const HostView> operands,
               std::span<const HostView> results);

}  // namespace tensorc::ir::tile
