// The fusion planner. A region is some reductions along one axis, the matrices that only they read, and the maps of
// their results. It becomes one tile kernel if that is faster than the library and the other kernels would be.
#pragma once

#include <vector>

#include "compiler/cost/layouts.hpp"
#include "compiler/lower/tiles.hpp"

namespace tensorc::compiler {

struct Region {
  TileNest nest;
  std::vector<ir::Definition> members;  ///< All that it stands for, stored or not.
  double flops;
};

/// No two regions depend on each other both ways, and nothing else reads a matrix that one of them does without.
/// Other kernels write the tensors that are `taken`.
std::vector<Region> find_regions(const ir::Program& program, const Layouts& layouts,
                                 const ir::NodeSet<ir::Definition>& taken, const CostModel& cost);

}  // namespace tensorc::compiler
