#include "compiler/lower/walk.hpp"

#include <array>

namespace tensorc::compiler {

using ir::Index;
using ir::loop::Opcode;

TileWalk::TileWalk(TileBlock& block, const ir::tile::Kernel& kernel)
    : block_(block), kernel_(kernel), count_(ir::ceil_div(kernel.extents.columns, block.tiling().columns)) {
  Indexer& indexer = block.indexer;
  const DType type = indexer.scalar_type(2 * count_ + kernel.parts);
  const std::int64_t columns = block.tiling().columns;
  begin_ = indexer.number(0, type, true);
  end_ = indexer.number(count_, type, false);
  const auto clamped = [&](const Index& tile) {
    const Ref value = indexer.evaluate(tile);
    const Ref most = indexer.number(count_, value.element(), false);
    return cast(apply(Opcode::min, apply(Opcode::max, value, value.like(false)), most), type);
  };
  for (const Index& bound : kernel.tiles.bounds) {
    const std::int64_t slope = bound.coefficient(ir::tile::column);
    const Index reach = over_rows(bound, true);
    if (slope < 0) {
      end_ = apply(Opcode::min, end_, clamped(floor_div(reach, -slope * columns) + 1));
    } else if (slope > 0) {
      begin_ = apply(Opcode::max, begin_, clamped(floor_div(slope - 1 - reach, slope * columns)));
    } else if (const Ref holds = indexer.test(reach)) {
      end_ = select(holds, end_, end_.like(false));
    }
  }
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
  const int rows = block_.tiling().rows();
  const bool at_last = (bound.coefficient(ir::tile::row) > 0) == greatest;
  return bound.substitute(std::array{block_.item(), block_.row_tile() * rows + (at_last ? rows - 1 : 0), Index()});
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
