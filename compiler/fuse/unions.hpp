#pragma once

#include "compiler/fuse/regions.hpp"

namespace tensorc::compiler {

/// Cuts each reduction into parts (`rewrite/parts`) whose mask is a thin union, or of which only such a union is read,
/// if the parts are faster. The mask of a matrix that a tile kernel streams is left to that kernel's table of tiles.
/// Not for `strict`.
ir::Program cut_unions(const ir::Program& program, RegionFinder& finder, const CostModel& cost);

}  // namespace tensorc::compiler
