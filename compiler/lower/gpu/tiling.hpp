#pragma once

#include "compiler/cost/product_tiles.hpp"
#include "compiler/lower/tiling.hpp"

namespace tensorc::compiler {

/// The widest access of a GPU's thread.
inline constexpr int piece_bytes = 16;

/// The terms that a thread's FMAs take at a time.
inline constexpr int thread_grain = 4;

/// The tiling that takes both factors of each dot over `inner` in slices.
Tiling sliced_tiling(const ProductTile& tile, DType factors);

/// The type that a dot's factors have in shared memory.
DType staged_type(const ir::tile::Dot& dot, const Tiling& tiling);

}  // namespace tensorc::compiler
