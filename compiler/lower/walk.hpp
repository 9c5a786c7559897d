#pragma once

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

/// The way of a block through a tile set. A position on it is the number of a tile, or else an entry of its table.
class TileWalk {
 public:
  TileWalk(TileBlock& block, const ir::tile::Kernel& kernel);

  /// The position of the first tile that is not absent, and of the next one. Both may be `end` or more.
  Ref first() { return present_from(begin_); }
  Ref after(Ref position) { return present_from(tile_at(position) + 1); }
  Ref end() const { return kernel_.tiles.table ? end_ * 2 : end_; }
  /// Whether each block has one tile at most.
  bool is_single_step() const { return kernel_.parts >= count_; }

  /// None if every tile is.
  Ref is_whole(Ref position);
  SweepStep step(Ref position, bool is_whole);

 private:
  /// The least or the greatest value that a bound takes over the block's rows, at column 0.
  ir::Index over_rows(const ir::Index& bound, bool greatest) const;
  Ref tile_at(Ref position) const { return kernel_.tiles.table ? position >> 1 : position; }
  Ref present_from(Ref tile);
  void narrow_to_part();

  TileBlock& block_;
  const ir::tile::Kernel& kernel_;
  std::int64_t count_;
  Ref begin_;
  Ref end_;
};

}  // namespace tensorc::compiler
