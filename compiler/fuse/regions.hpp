// The fusion planner. A region is some reductions along one axis, the matrices that only they read, and the maps of
// their results; or it is some products, and the maps and folds of those. It becomes one tile kernel if that is faster
// than the library and the other kernels would be.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "compiler/cost/layouts.hpp"
#include "compiler/fuse/coverage.hpp"
#include "compiler/fuse/merge.hpp"
#include "compiler/lower/tiles.hpp"

namespace tensorc::compiler {

struct Region {
  TileNest nest;
  std::vector<ir::Definition> members;  ///< All that it stands for, stored or not.
  std::vector<ir::Definition> spared;   ///< Those that are not stored.
  MergedValues merged;                  ///< Those that other kernels make of what its parts store.
  std::optional<Remainder> remainder;   ///< Of its one result, if it leaves out a part.
  double flops;
  double seconds;
};

/// A kernel of another kind, which is already chosen.
struct OtherKernel {
  std::vector<ir::Definition> operands;
  std::vector<ir::Definition> results;
};

/// No two regions or `others` depend on each other both ways, and nothing else reads a matrix that a region spares.
std::vector<Region> find_regions(const ir::Program& program, const Layouts& layouts,
                                 std::span<const OtherKernel> others, const CostModel& cost);

/// Finds the regions of each version of a program once, since passes that ask for them often leave it as it is.
class RegionFinder {
 public:
  RegionFinder(std::span<const TensorLayout> inputs, std::span<const TensorLayout> outputs, const CostModel& cost)
      : inputs_(inputs), outputs_(outputs), cost_(cost) {}

  const std::vector<Region>& regions_of(const ir::Program& program);
  /// Those of all the matrices that its regions do not store.
  double elements_spared(const ir::Program& program);

 private:
  struct Version {
    std::vector<ir::Definition> outputs;
    std::vector<Region> regions;
  };

  std::span<const TensorLayout> inputs_;
  std::span<const TensorLayout> outputs_;
  const CostModel& cost_;
  std::deque<Version> versions_;
};

}  // namespace tensorc::compiler
