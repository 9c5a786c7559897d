#pragma once

#include "compiler/cost/layouts.hpp"
#include "compiler/lower/tiling.hpp"

namespace tensorc::compiler {

/// Readies a kernel from `SweepBuilder` for its tiling. It then reads new tensors, which earlier kernels have to write:
/// a packed copy of each matrix that its dots cannot read as it is, and the table of a tile set that depends on data.
ir::tile::Kernel fitted_to(ir::tile::Kernel kernel, const Tiling& tiling, const Layouts& layouts);

}  // namespace tensorc::compiler
