#pragma once

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

/// The way of a block through a tile set. Tiles of columns are known by their numbers.
class TileWalk {
 public:
  TileWalk(TileBlock& block, const ir::tile::Kernel& kernel);

  /// The first tile that is not absent, and the one after `tile`. Both may be `end` or more.
  Ref first() { return present_from(begin_); }
  Ref after(Ref tile) { return present_from(tile + 1); }
  Ref end() const { return end_; }
  /// Whether each block has one tile at most.
  bool is_single_step() const { return kernel_.parts >= count_; }

  /// None if every tile is.
  Ref is_whole(Ref tile);
  SweepStep step(Ref tile, bool is_whole);

 private:
  /// The least or the greatest value that a bound takes over the block's rows, at column 0.
  ir::Index over_rows(const ir::Index& bound, bool greatest) const;
  ir::Index number_of(Ref tile);
  Ref in_table(const ir::Scalar& entry, Ref tile);
  Ref present_from(Ref tile);
  void narrow_to_part();

  TileBlock& block_;
  const ir::tile::Kernel& kernel_;
  std::int64_t count_;
  Ref begin_;
  Ref end_;
};

}  // namespace tensorc::compiler
