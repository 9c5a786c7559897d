#pragma once

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

/// The way of a block through a tile set. A position on it is the number of a tile or of an item, or else an entry of
/// the table.
class TileWalk {
 public:
  explicit TileWalk(TileBlock& block);

  /// The stretch that some of the block's rows need, and those before and after such a one.
  TileWalk needed_by(const Stretch& rows) const;
  TileWalk before(const TileWalk& stretch) const { return between(range_.begin, stretch.range_.begin); }
  TileWalk after(const TileWalk& stretch) const { return between(stretch.range_.end, range_.end); }

  /// The position of the first tile that is not absent, and of the next one. Both may be `end` or more.
  Ref first() const { return present_from(range_.begin); }
  Ref after(Ref position) const { return present_from(tile_at(position) + 1); }
  Ref end() const { return has_table() ? range_.end * 2 : range_.end; }
  /// Whether each block has one tile at most.
  bool is_single_step() const { return surely(block_.kernel().parts >= count_); }

  /// None if every tile is.
  Ref is_whole(Ref position) const;
  /// In a sweep of items, this moves the block to the step's item.
  SweepStep go_to(Ref position, bool is_whole = false) const;

 private:
  bool has_table() const { return block_.kernel().tiles.table.has_value(); }
  TileWalk between(Ref begin, Ref end) const;
  /// The least or the greatest value that a bound takes over the rows, in the tile that starts at a column.
  ir::Index in_tile(const ir::Index& bound, const Stretch& columns, bool greatest) const;
  Ref tile_at(Ref position) const { return has_table() ? position >> 1 : position; }
  Ref present_from(Ref tile) const;
  void narrow_to_bounds();
  void narrow_to_part();

  TileBlock& block_;
  Stretch rows_;
  Size count_;
  TileRange range_;
};

}  // namespace tensorc::compiler
