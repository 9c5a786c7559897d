#include "compiler/schedule/tile.hpp"

#include <algorithm>

namespace tensorc::compiler {
namespace {

using ir::Index;

/// The last step starts early, so as to end with the extent; or the last vector does, if there is just one step.
Index overlapping_coordinate(Indexer& indexer, const Dimension& dimension, const Index& step, int copy) {
  const Index lane = Index::axis(Indexer::lane, dimension.lanes);
  const std::int64_t first = std::int64_t{copy} * dimension.lanes;
  if (dimension.extent < dimension.span()) return lane + min_of(first, dimension.extent - dimension.lanes);
  return indexer.capped(step * dimension.span(), dimension.extent - dimension.span(), dimension.is_fixed()) + first +
         lane;
}

/// Adds to the point's limits what keeps the coordinate inside the dimension.
Index limited_coordinate(Indexer& indexer, Point& point, const Dimension& dimension, const Position& position,
                         int copy) {
  Index coordinate = coordinate_of(dimension, position, copy);
  if (dimension.aligned) {
    const Index start = dimension.aligned->substitute(point.at);
    coordinate = coordinate - (start - indexer.quotient_variable(start, dimension.lanes) * dimension.lanes);
    point.limits.push_back(coordinate);
  }
  // A step of several points keeps its limit even where they divide the extent, so that the kernel is the same.
  if (dimension.is_fixed()) {
    point.limits.push_back(dimension.extent - 1 - coordinate);
  } else if (dimension.span() > 1 || position.step.terms().size() > 1 ||
             upper_bound(coordinate.bounds().hi) >= upper_bound(dimension.extent)) {
    point.limits.push_back(indexer.extent_variable(dimension.extent, dimension.lanes, dimension.variables.back()) - 1 -
                           coordinate);
  }

  return coordinate;
}

Point placed(Indexer& indexer, Point point, const Dimension& dimension, const Position& position, int copy,
             const Sizes& extents) {
  const Index coordinate = dimension.overlaps ? overlapping_coordinate(indexer, dimension, position.step, copy)
                                              : limited_coordinate(indexer, point, dimension, position, copy);
  set_variables(point, dimension, coordinate, extents);
  return point;
}

}  // namespace

// Neighbouring threads take neighbouring vectors, but along other dimensions a thread's own points are neighbours.
Index coordinate_of(const Dimension& dimension, const Position& position, int copy) {
  const Index vector = dimension.lanes > 1 || dimension.interleaves
                           ? (position.step * dimension.unroll + copy) * dimension.threads + position.thread
                           : (position.step * dimension.threads + position.thread) * dimension.unroll + copy;
  return vector * dimension.lanes + Index::axis(Indexer::lane, dimension.lanes);
}

void set_variables(Point& point, const Dimension& dimension, const Index& coordinate, const Sizes& extents) {
  Sizes own;
  for (const int variable : dimension.variables) own.push_back(extents[variable]);
  const std::vector<Index> values = ir::unflatten(coordinate, own);
  for (std::size_t n = 0; n < values.size(); ++n) point.at[dimension.variables[n]] = values[n];
}

Tile tile_of(Indexer& indexer, const Tile& outer, const Sweep& sweep, std::span<const Position> positions,
             const Sizes& extents) {
  Tile tile = outer;
  for (Point& point : tile) point.at.resize(extents.size());
  for (std::size_t n = 0; n < sweep.dimensions.size(); ++n) {
    Tile finer;
    for (const Point& point : tile) {
      for (int copy = 0; copy < sweep.dimensions[n].unroll; ++copy) {
        finer.push_back(placed(indexer, point, sweep.dimensions[n], positions[n], copy, extents));
      }
    }
    tile = std::move(finer);
  }
  return tile;
}

std::vector<Index> thread_digits(const Index& thread, const Sweep& sweep) {
  Sizes counts;
  for (const Dimension& dimension : sweep.dimensions) counts.push_back(dimension.threads);
  return ir::unflatten(thread, counts);
}

}  // namespace tensorc::compiler
