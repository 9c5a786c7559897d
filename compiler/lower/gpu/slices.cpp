#include "compiler/lower/gpu/slices.hpp"

#include <algorithm>
#include <array>

namespace tensorc::compiler {
namespace {

std::vector<ir::Index> bounds_of(const ir::tile::Dot& dot) {
  std::vector<ir::Index> bounds = dot.bounds;
  for (const ir::Scalar& factor : {dot.left, dot.right})
    std::ranges::copy(MaskedOperand(factor).bounds, std::back_inserter(bounds));
  return bounds;
}

}  // namespace

Slices::Slices(TileBlock& block, const ir::tile::Dot& dot, const SweepStep& step)
    : count(ir::ceil_div(dot.width(), block.tiling().depth)) {
  Indexer& indexer = block.indexer;
  const DType type = indexer.scalar_type(count + block.tiling().stages);
  const auto slice_at = [&](const ir::Scalar& term) {
    return cast(indexer.divide(block.load(term, {block.item()}, {}), block.tiling().depth, true), type);
  };
  begin = dot.terms ? slice_at(dot.terms->begin) : indexer.number(0, type, true);
  end = dot.terms ? slice_at(dot.terms->end) : indexer.number(count, type, false);
  const std::vector<ir::Index> bounds = bounds_of(dot);
  if (bounds.empty()) return;
  TileRange range{begin, end};
  const std::array box{Stretch{block.item(), 1}, block.rows(), Stretch{step.first_column, block.tiling().columns},
                       Stretch{0, 1}};
  for (const ir::Index& bound : bounds)
    range.narrow(indexer, bound.coefficient(ir::tile::inner), extreme_over(bound, box, true), block.tiling().depth,
                 count);
  begin = apply(ir::loop::Opcode::min, range.begin, end + -1);
  end = apply(ir::loop::Opcode::max, range.end, begin + 1);
}

void start_sums(TileBlock& block, const ir::tile::Dot& dot) {
  block.carry(dot.tile);
  const int rows = block.own_rows();
  const Element zero = constant_element(block.builder, false, dot.tile.dtype());
  for (int n = 0; n < rows * block.own_across(dot.tile); ++n) block.write_element(dot.tile, {n % rows, n / rows}, zero);
}

bool share_slices(const ir::tile::Dot& a, const ir::tile::Dot& b) {
  return a.width() == b.width() && a.factors == b.factors && !a.terms && !b.terms && bounds_of(a) == bounds_of(b);
}

}  // namespace tensorc::compiler
