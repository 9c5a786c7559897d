// How a tile kernel is cut and laid out for a target.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/cost/cost.hpp"
#include "ir/tile/kernel.hpp"
#include "ir/tile/layout.hpp"

namespace tensorc::compiler {

/// Where lanes lie along the rows, a longer value is computed a vector at a time, apart from turning vectors over.
inline constexpr double most_operations_in_squares = 16;

struct Tiling {
  enum class Instruction : std::uint8_t {
    vector_fma,  ///< Tiles lie on the stack, in vectors along either of their axes.
    thread_fma,  ///< Each thread has elements of its own, in registers.
    mma,         ///< Each subgroup has, in the registers that its tensor cores take.
    group_mma,   ///< Likewise, but groups of them multiply together, in a pipeline.
  };
  /// Where the left factors of the dots over `inner` are.
  enum class Left : std::uint8_t {
    held,      ///< With the other tiles, through the whole sweep.
    shared,    ///< In shared memory, which leaves the registers to the sums.
    sliced,    ///< In memory. Each step takes both factors in slices along the sum.
    stepwise,  ///< In memory. A pipeline brings them in whole for each step, with the right ones.
  };

  Instruction instruction;
  ir::tile::Layout layout;
  int columns;    ///< In one step of the sweep.
  int grain = 1;  ///< Dots work on widths that are a multiple of this, with zeros after the true one.
  Left left = Left::held;
  int depth = 0;          ///< Of a slice.
  int stages = 1;         ///< The slices that a block has room for.
  int left_stages = 1;    ///< The tiles of rows that a pipeline has room for.
  int shared_stages = 0;  ///< Likewise for right factors that serve both kinds of dot. If 0, they come twice.
  /// Whether it has registers for the next step's dots over `inner` while those over the columns are under way.
  bool joins_products = true;
  bool overlaps = false;      ///< Whether it computes on a step while the products of the one before go on.
  bool takes_turns = false;   ///< If not, whether its consumers start their products one after another.
  bool orders_rows = false;   ///< Whether it has so few blocks that they should go in order of their work.
  bool stages_reads = false;  ///< Whether it also brings in what the sweep loads along the columns.
  bool in_pieces = false;     ///< Whether it multiplies f32 as pieces of bf16.
  bool pairs_bf16 = false;    ///< Whether a CPU multiplies bf16 as it is, two terms to a lane.

  bool on_tensor_cores() const { return instruction == Instruction::mma || instruction == Instruction::group_mma; }
  int rows() const { return layout.rows.span(); }
  std::int64_t padded(std::int64_t width) const { return ir::round_up(width, grain); }
};

/// What a block holds for each of its rows, in elements.
struct Footprint {
  explicit Footprint(const ir::tile::Kernel& kernel);

  std::int64_t factors = 0;  ///< The left ones, if they last through the sweep.
  std::int64_t sums = 0;
  std::int64_t products = 0;    ///< For each column.
  std::int64_t matrices = 0;    ///< Likewise, the tiles that last through a sweep of items.
  std::int64_t totals = 0;      ///< The running values of folds.
  DType computed = DType::f32;  ///< The widest type of its tiles.

  int element_bytes() const { return size_of(computed); }
};

/// The least power of two that covers `extent` in units of `unit`, but no more than `most`.
int covering(const Size& extent, int unit, int most);

/// A condition on indices alone that holds at all the points of the kernel's tile set that count.
ir::Scalar visited_by(const ir::tile::Kernel& kernel);

/// None if what a block must hold does not fit.
std::optional<Tiling> choose_tiling(const ir::tile::Kernel& kernel, const Target& target);

/// The steps of a whole sweep, and the blocks that have the same part of one.
Size steps_of(const ir::tile::Kernel& kernel, const Tiling& tiling);
Size blocks_in_part(const ir::tile::Kernel& kernel, const Tiling& tiling);

/// The `Kernel::parts` with which the kernel ends soonest.
Size parts_wanted(const ir::tile::Kernel& kernel, const Tiling& tiling, const Target& target);

/// The floating-point operations and the time for a sweep over this many points.
double flops_of(const ir::tile::Kernel& kernel, double points);
double seconds_for(const ir::tile::Kernel& kernel, const Tiling& tiling, double points, const CostModel& cost);

}  // namespace tensorc::compiler
