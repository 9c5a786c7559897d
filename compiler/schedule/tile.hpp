#pragma once

#include <span>
#include <vector>

#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/sweep.hpp"

namespace tensorc::compiler {

/// One vector's worth of a definition's domain.
struct Point {
  std::vector<ir::Index> at;        ///< The value of each variable, in the kernel's own variables.
  Ref mask{};                       ///< The lanes that count.
  std::vector<ir::Index> limits{};  ///< More that must be `>= 0` in a lane that counts, not yet in `mask`.
};

/// What one thread works on at a time, in registers.
using Tile = std::vector<Point>;

/// Where a thread is in one dimension of a sweep.
struct Position {
  ir::Index step;
  ir::Index thread;
};

/// Where one of a thread's vectors is along a dimension that is neither aligned nor overlaps.
ir::Index coordinate_of(const Dimension& dimension, const Position& position, int copy);

/// Gives a dimension's variables the values that they have at a coordinate. `extents` are those of all variables.
void set_variables(Point& point, const Dimension& dimension, const ir::Index& coordinate, const Sizes& extents);

/// The points of one step of `sweep`: `sweep.points()` in a row for each of `outer`, with the swept variables filled
/// in. `extents` are those of all variables.
Tile tile_of(Indexer& indexer, const Tile& outer, const Sweep& sweep, std::span<const Position> positions,
             const Sizes& extents);

/// Each dimension's digit of a thread's number, the last dimension's being the fastest.
std::vector<ir::Index> thread_digits(const ir::Index& thread, const Sweep& sweep);

}  // namespace tensorc::compiler
