// What differs between the kinds of machine that run tile kernels. All of it is about `dot`: the other statements are
// lowered from the layout alone.
#pragma once

#include <memory>
#include <optional>

#include "compiler/cost/layouts.hpp"
#include "compiler/lower/walk.hpp"
#include "ir/fail.hpp"

namespace tensorc::compiler {

struct LaunchGrid {
  int threads;
  Size blocks;
};

/// Lowers the dots of one kernel. A step of the sweep calls `multiply`, `look_ahead`, `accumulate` and `end_step`.
class Dots {
 public:
  virtual ~Dots() = default;

  /// Writes the whole kernel, in which `visit` is the work of one of the blocks of `whole`. Returns the grid to launch.
  virtual LaunchGrid run(const LaunchGrid& whole, const std::function<void()>& visit) {
    visit();
    return whole;
  }

  /// Calls `sweep`, which is all of a block's work, with the stretch of its walk that the threads at hand have to take.
  virtual void take(const TileWalk& walk, const std::function<void(const TileWalk&)>& sweep) { sweep(walk); }

  /// Before the sweep, with its first step and whether there is one.
  virtual void start(const SweepStep& first, Ref exists) = 0;
  /// All the dots that sum over `inner`. Columns that do not exist may get any value.
  virtual void multiply(const SweepStep& step) = 0;
  /// With the next step and whether there is one, unless there never is.
  virtual void look_ahead(const std::optional<SweepStep>& next, Ref exists) = 0;
  /// Whether `multiply` only starts its dots, so that each has to be finished before its tile is read.
  virtual bool finishes_lazily() const { return false; }
  /// They go in order. `computed` are the tiles of columns that the step has computed since the one before.
  virtual void finish(const ir::tile::Dot& /*dot*/, std::span<const ir::tile::Tile> /*computed*/) {}
  /// A dot that sums over the columns. Its left factor is 0 in those that do not exist.
  virtual void accumulate(const ir::tile::Dot& dot, const SweepStep& step) = 0;
  /// Only the CPU's dots for many rows take these.
  virtual void add_rows(const ir::tile::RowSum& /*sum*/, const SweepStep& /*step*/) { bug("these dots sum no rows"); }
  virtual void end_step() {}
  /// Completes the sums.
  virtual void end_sweep() {}
};

class TileBackend {
 public:
  virtual ~TileBackend() = default;

  /// None if what a block must hold does not fit.
  virtual std::optional<Tiling> choose_tiling(const ir::tile::Kernel& kernel, const Target& target) const = 0;
  /// The time for one term of a dot, when all processors are busy.
  virtual double seconds_per_term(const ir::tile::Kernel& kernel, const Tiling& tiling,
                                  const CostModel& cost) const = 0;
  /// The same dot, on packed copies of the factors that it could not read well where they lie.
  virtual ir::tile::Dot with_packed_factors(ir::tile::Dot dot, const Tiling& tiling, const ir::tile::Extents& extents,
                                            const Layouts& layouts) const = 0;
  /// Likewise for a value of the row, of the column or of both, that each step computes from memory.
  virtual ir::Scalar packed_value(const ir::Scalar& value, const Tiling& tiling, const ir::tile::Extents& extents,
                                  const Layouts& layouts) const = 0;
  virtual std::unique_ptr<Dots> dots_for(TileBlock& block) const = 0;
};

const TileBackend& cpu_backend();
const TileBackend& gpu_backend();

inline const TileBackend& backend_for(const Tiling& tiling) {
  return tiling.instruction == Tiling::Instruction::vector_fma ? cpu_backend() : gpu_backend();
}

}  // namespace tensorc::compiler
