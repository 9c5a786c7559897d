#include "compiler/lower/gpu/slices.hpp"

namespace tensorc::compiler {

Slices::Slices(TileBlock& block, const ir::tile::Dot& dot) : count(ir::ceil_div(dot.width(), block.tiling().depth)) {
  Indexer& indexer = block.indexer;
  const DType type = indexer.scalar_type(count + block.tiling().stages);
  const auto slice_at = [&](const ir::Scalar& term) {
    return cast(indexer.divide(block.load(term, {block.item()}, {}), block.tiling().depth, true), type);
  };
  begin = dot.terms ? slice_at(dot.terms->begin) : indexer.number(0, type, true);
  end = dot.terms ? slice_at(dot.terms->end) : indexer.number(count, type, false);
}

void start_sums(TileBlock& block, const ir::tile::Dot& dot) {
  block.carry(dot.tile);
  const int rows = block.own_rows();
  const Element zero = constant_element(block.builder, false, dot.tile.dtype());
  for (int n = 0; n < rows * block.own_across(dot.tile); ++n) block.write_element(dot.tile, {n % rows, n / rows}, zero);
}

bool share_slices(const ir::tile::Dot& a, const ir::tile::Dot& b) {
  return a.width() == b.width() && a.factors == b.factors && !a.terms && !b.terms;
}

}  // namespace tensorc::compiler
