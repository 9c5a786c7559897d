#include "compiler/lower/walk.hpp"

#include <array>

namespace tensorc::compiler {

using ir::Index;
using ir::loop::Opcode;

TileWalk::TileWalk(TileBlock& block, const ir::tile::Kernel& kernel)
    : block_(block), kernel_(kernel), count_(ir::ceil_div(kernel.extents.columns, block.tiling().columns)) {
  Indexer& indexer = block.indexer;
  const DType type = indexer.scalar_type(2 * count_ + kernel.parts);
  TileRange range{indexer.number(0, type, true), indexer.number(count_, type, false)};
  for (const Index& bound : kernel.tiles.bounds)
    range.narrow(indexer, bound.coefficient(ir::tile::column), over_rows(bound, true), block.tiling().columns, count_);
  begin_ = range.begin;
  end_ = range.end;
  if (kernel.parts > 1) narrow_to_part();
}

// Parts share the tiles that the bounds leave.
void TileWalk::narrow_to_part() {
  Indexer& indexer = block_.indexer;
  const Ref parts = indexer.number(kernel_.parts, end_.element(), false);
  const Ref share = (apply(Opcode::max, end_ - begin_, end_.like(false)) + parts + -1) / parts;
  begin_ = begin_ + cast(indexer.evaluate(block_.part()), end_.element()) * share;
  end_ = apply(Opcode::min, end_, begin_ + share);
}

Index TileWalk::over_rows(const Index& bound, bool greatest) const {
  return extreme_over(bound, std::array{Span{block_.item(), 1}, block_.rows(), Span{0, 1}}, greatest);
}

SweepStep TileWalk::step(Ref position, bool is_whole) {
  return {block_.indexer.variable_for(tile_at(position), {0, count_ - 1}) * block_.tiling().columns, is_whole};
}

Ref TileWalk::is_whole(Ref position) {
  const SweepStep partial = step(position, false);
  const Index last_column = partial.first_column + (block_.tiling().columns - 1);
  Ref holds = block_.has_column(last_column, partial);
  for (const Index& bound : kernel_.tiles.bounds) {
    const std::int64_t slope = bound.coefficient(ir::tile::column);
    holds = both(
        holds, block_.indexer.test(over_rows(bound, false) + (slope < 0 ? last_column : partial.first_column) * slope));
  }
  return kernel_.tiles.table ? both(holds, equal(position & 1, position.like(false))) : holds;
}

Ref TileWalk::present_from(Ref tile) {
  if (!kernel_.tiles.table) return tile;
  const Ref inside = apply(Opcode::min, tile, block_.indexer.number(count_, tile.element(), false));
  const Index column = block_.indexer.variable_for(inside, {0, count_});
  return cast(block_.load(*kernel_.tiles.table, {block_.item(), block_.row_tile(), column}, {}), tile.element());
}

}  // namespace tensorc::compiler
