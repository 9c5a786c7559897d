// How a tile kernel is cut and laid out for a target.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/cost/cost.hpp"
#include "ir/tile/kernel.hpp"
#include "ir/tile/layout.hpp"

namespace tensorc::compiler {

struct Tiling {
  enum class Instruction : std::uint8_t {
    vector_fma,  ///< Rows lie along the lanes of vectors, and tiles on the stack.
    thread_fma,  ///< Each thread has rows of its own, in registers.
    mma,         ///< Each subgroup has, in the registers that its tensor cores take.
  };

  Instruction instruction;
  ir::tile::Layout layout;
  int columns;  ///< In one step of the sweep.
  /// Whether the left factors that last through the sweep lie in shared memory, which leaves the registers to the sums.
  bool shares_left = false;

  int rows() const { return layout.rows.span(); }
  /// The matrix of a dot is read this many elements at a time, so its rows must be dense and a multiple of this long.
  int grain() const;
  /// The width that dots work on, with zeros after the true one.
  std::int64_t padded(std::int64_t width) const;
  /// The elements from one line of the matrix to the next, in shared memory.
  std::int64_t pitch(const ir::tile::Dot& dot) const;
  /// The type that the matrix must have in memory.
  DType stored_type(const ir::tile::Dot& dot) const;
};

/// None if what a block must hold does not fit.
std::optional<Tiling> choose_tiling(const ir::tile::Kernel& kernel, const Target& target);

/// The floating-point operations and the time for a sweep over this many points.
double flops_of(const ir::tile::Kernel& kernel, double points);
double seconds_for(const ir::tile::Kernel& kernel, const Tiling& tiling, double points, const CostModel& cost);

}  // namespace tensorc::compiler
