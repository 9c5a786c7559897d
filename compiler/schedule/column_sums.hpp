#pragma once

// A kernel that goes along rows can also sum down its columns, as the gradient of a norm needs. Each block then takes
// one part of the rows, and each of its teams adds its rows' terms to a line of its own in shared memory.

#include <functional>
#include <span>

#include "compiler/schedule/grid.hpp"
#include "compiler/schedule/nest.hpp"

namespace tensorc::compiler {

class ColumnSums {
 public:
  /// Clears the lines.
  ColumnSums(ir::loop::Builder& builder, Indexer& indexer, const Nest& nest, const Schedule& schedule,
             const Grid& grid);

  /// Calls `emit` with each row of this thread's team, and then stores the block's sums.
  void for_each_row(const std::function<void(const Tile&)>& emit);
  /// Takes in the terms of sum number `n` at some points of the current row.
  void add(int n, const Tile& tile, std::span<const Element> terms);

 private:
  ir::loop::Access access_to(const ir::Index& place, Ref mask);
  /// Shares out the numbers below `count` among the block's threads.
  void share_out(std::int64_t count, const std::function<void(const ir::Index&, Ref exists)>& visit);
  void store_sums();

  ir::loop::Builder& builder_;
  Indexer& indexer_;
  const Nest& nest_;
  int threads_;
  int teams_;
  std::int64_t columns_;
  bool columns_move_;  ///< Whether a column may be another thread's in the next row.
  ir::Index thread_;
  ir::Index team_;
  ir::Index part_;
  ir::loop::BufferId lines_;
};

/// The shared memory that they take for one team.
std::int64_t bytes_of_column_sums(const Nest& nest);
/// The blocks of a kernel that has them.
Size parts_of_column_sums(const Nest& nest);

}  // namespace tensorc::compiler
