#include "compiler/lower/walk.hpp"

#include <array>

namespace tensorc::compiler {

using ir::Index;
using ir::loop::Opcode;

TileWalk::TileWalk(TileBlock& block)
    : block_(block), rows_(block.rows()), count_(steps_of(block.kernel(), block.tiling())) {
  const DType type = block.indexer.scalar_type(2 * count_ + block.kernel().parts);
  range_ = {block.indexer.number(0, type, true), block.indexer.number(count_, type, false)};
  narrow_to_bounds();
  if (upper_bound(block.kernel().parts) > 1) narrow_to_part();
}

void TileWalk::narrow_to_bounds() {
  const int side = block_.tiling().columns;
  const bool is_fixed = block_.kernel().sweeps_items();
  const Stretch columns = is_fixed ? Stretch{block_.own_column(), side} : Stretch{0, 1};
  for (const Index& bound : block_.kernel().tiles.bounds) {
    const std::int64_t slope = is_fixed ? Size(0) : bound.coefficient(ir::tile::column);
    range_.narrow(block_.indexer, slope, in_tile(bound, columns, true), side, count_);
  }
}

// Parts share the tiles that the bounds leave.
void TileWalk::narrow_to_part() {
  Indexer& indexer = block_.indexer;
  auto& [begin, end] = range_;
  const Ref parts = indexer.number(block_.kernel().parts, end.element(), false);
  const Ref share = (apply(Opcode::max, end - begin, end.like(false)) + parts + -1) / parts;
  begin = begin + cast(indexer.evaluate(block_.part()), end.element()) * share;
  end = apply(Opcode::min, end, begin + share);
}

TileWalk TileWalk::needed_by(const Stretch& rows) const {
  TileWalk stretch = *this;
  stretch.rows_ = rows;
  stretch.narrow_to_bounds();
  auto& [begin, end] = stretch.range_;
  begin = apply(Opcode::min, begin, range_.end);
  end = apply(Opcode::max, end, begin);
  return stretch;
}

TileWalk TileWalk::between(Ref begin, Ref end) const {
  TileWalk stretch = *this;
  stretch.range_ = {begin, end};
  return stretch;
}

Index TileWalk::in_tile(const Index& bound, const Stretch& columns, bool greatest) const {
  return extreme_over(bound, std::array{Stretch{block_.item(), 1}, rows_, columns}, greatest);
}

SweepStep TileWalk::go_to(Ref position, bool is_whole) const {
  const Index number = block_.indexer.variable_for(tile_at(position), {0, upper_bound(count_) - 1});
  if (!block_.kernel().sweeps_items()) return {number * block_.tiling().columns, is_whole};
  block_.move_in_run(number);
  return {block_.own_column(), is_whole};
}

Ref TileWalk::is_whole(Ref position) const {
  const SweepStep partial = go_to(position);
  const Stretch columns{partial.first_column, block_.tiling().columns};
  Ref holds = block_.has_column(columns.first + (columns.count - 1), partial);
  for (const Index& bound : block_.kernel().tiles.bounds)
    holds = both(holds, block_.indexer.test(in_tile(bound, columns, false)));
  return has_table() ? both(holds, equal(position & 1, position.like(false))) : holds;
}

Ref TileWalk::present_from(Ref tile) const {
  if (!has_table()) return tile;
  const Ref inside = apply(Opcode::min, tile, block_.indexer.number(count_, tile.element(), false));
  const Index column = block_.indexer.variable_for(inside, {0, upper_bound(count_)});
  const ir::Scalar& table = block_.kernel().tiles.table.value();
  return cast(block_.load(table, {block_.item(), block_.row_tile(), column}, {}), tile.element());
}

}  // namespace tensorc::compiler
