#pragma once

// A kernel computes a scan that it reads a row at a time. Before all else in a row, its team writes the scan into a
// line of shared memory, or of a CPU's stack, from which any part of the kernel can then read any element.

#include <cstdint>
#include <span>

#include "compiler/schedule/grid.hpp"

namespace tensorc::compiler {

/// The memory that one row of a scan takes. Its length must have a bound.
std::int64_t bytes_of_line(const ir::Definition& scan);

class ScanLines {
 public:
  ScanLines(ir::loop::Builder& builder, Indexer& indexer, const Schedule& schedule, const Grid& grid,
            const Target& target);

  /// The points are those of the scan. Each line must be written once, by all threads, and ended before it is read.
  void write(const ir::Definition& scan, const Tile& points, std::span<const Element> elements);
  void end_line();
  Element read(const ir::Definition& scan, const Point& point);

 private:
  ir::Index place_of(const ir::Definition& scan, const Point& point) const;
  ir::loop::Access access_to(const ir::Definition& scan, const ir::Index& place, Ref mask);

  ir::loop::Builder& builder_;
  Indexer& indexer_;
  bool is_shared_;
  int teams_;
  ir::Index team_;
  ir::NodeMap<ir::Definition, ir::loop::BufferId> buffers_;
};

}  // namespace tensorc::compiler
