#pragma once

#include <span>

#include "compiler/lower/tiles.hpp"
#include "compiler/plan/plan.hpp"

namespace tensorc::compiler {

/// A library call as a tile kernel, for a target that `generates_gemm`. The call has no triangle, and its addresses
/// count from the `arguments`, which are for c, a and b. The kernel takes those, and then the scales if there are any.
TileNest gemm_in_tiles(const symbolic::Gemm& call, std::span<const Argument> arguments, const Target& target);

}  // namespace tensorc::compiler
