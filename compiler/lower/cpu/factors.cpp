#include "compiler/lower/cpu/factors.hpp"

#include <algorithm>

#include "compiler/analyze/gathers.hpp"
#include "compiler/lower/packing.hpp"
#include "compiler/schedule/lanes.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

Ref Word::joined(const std::function<Ref(int term)>& vector_of) const {
  const Ref first = vector_of(0);
  return terms == 1 ? first : bitcast(interleaved({first, vector_of(1)}), type());
}

Word word_of(const ir::tile::Dot& dot, const Tiling& tiling) {
  const bool is_paired = tiling.pairs_bf16 && dot.factors == DType::bf16 && dot.tile.dtype() == DType::f32;
  return is_paired ? Word{DType::bf16, 2} : Word{dot.tile.dtype()};
}

bool lies_along(const ir::Scalar& factor, int variable, int other, const StridesOf& strides_of) {
  return std::ranges::any_of(ir::nodes_of(factor), [&](const ir::Scalar& node) {
    if (!ir::is_read(node) || !node.uses(other)) return false;
    const ir::Index offset = ir::offset_of(
        node.op() == ir::Op::load ? node.subscripts() : split_subscripts(node).affine, strides_of(node.tensor()));
    return offset.coefficient(variable) == 1 && offset.is_linear_in(variable);
  });
}

StridesOf strides_in(const TileBlock& block) {
  return [&block](const ir::Definition& tensor) { return block.view_of(tensor).strides; };
}

bool is_in_words(const ir::tile::Dot& dot, Word word, const StridesOf& strides_of) {
  const ir::Scalar right = unwidened(dot.right);
  if (right.op() != ir::Op::load || right.dtype() != word.element) return false;
  if (word.terms == 2 && dot.sums_columns()) return false;
  const ir::Index offset = ir::offset_of(right.subscripts(), strides_of(right.tensor()));
  if (offset.coefficient(ir::tile::inner) != 1 || !offset.is_linear_in(ir::tile::inner) ||
      !offset.is_linear_in(ir::tile::column))
    return false;
  // Short lines that are far apart by a power of two fall into the same few sets of the caches.
  constexpr std::int64_t period = 2048;
  const std::int64_t bytes = size_of(word.element);
  return (dot.width() * bytes >= period && !dot.sums_columns()) ||
         !divides(period, offset.coefficient(ir::tile::column) * bytes);
}

// Whole vectors and whole register tiles, and no more than stays near.
int staged_width(const Tiling& tiling) {
  constexpr int unit = 48;
  constexpr int most_elements = 12 << 10;
  return unit * std::max(most_elements / unit / tiling.columns, 1);
}

Ref has_inner(TileBlock& block, const ir::tile::Dot& dot, const ir::Index& inner) {
  return inner.bounds().hi < dot.width() ? Ref{} : block.indexer.test(dot.width() - 1 - inner);
}

Ref load_factor(TileBlock& block, const ir::Scalar& factor, Word word, std::vector<ir::Index> point, Ref mask) {
  int lanes = 1;
  for (const ir::Index& index : point) lanes = std::max(lanes, lanes_of(index));
  const Ref value = block.load(ir::cast(unwidened(factor), word.element), std::move(point), mask);
  return broadcast(cast(value, word.element), lanes);
}

int prefetch_distance(std::int64_t bytes_per_column) {
  constexpr std::int64_t usual = 32 << 10;
  constexpr std::int64_t fewest_columns = 8;
  constexpr std::int64_t farthest = 1 << 20;
  if (bytes_per_column <= 0 || fewest_columns * bytes_per_column > farthest) return 0;
  return static_cast<int>(std::max(usual / bytes_per_column, fewest_columns) * bytes_per_column);
}

Ref load_right(TileBlock& block, const ir::tile::Dot& dot, Word word, std::vector<ir::Index> point, Ref mask) {
  const ir::Scalar right = unwidened(dot.right);
  if (right.op() != ir::Op::load || !ir::is_float(right.dtype()))
    return load_factor(block, right, word, std::move(point), mask);
  const View& view = block.view_of(right.tensor());
  const ir::Index offset = view.offset_of(right.subscripts());
  const ir::Index lanes = offset.substitute(point);
  if (lanes.coefficient(Indexer::lane) != 1 || !lanes.is_linear_in(Indexer::lane))
    return load_factor(block, right, word, std::move(point), mask);
  const int bytes = size_of(right.dtype());
  // Where the columns are neighbours, a later one is only worth fetching if this step will come to it.
  constexpr int two_register_tiles = 512;
  const int ahead = point[ir::tile::column].uses(Indexer::lane)
                        ? two_register_tiles
                        : prefetch_distance(typical(offset.coefficient(ir::tile::column)) * bytes);
  const Ref first = block.indexer.evaluate(lanes.substitute(Indexer::lane, 0));
  return convert({block.builder.load({view.argument, first.id, mask.id, bytes, ahead}, lanes_of(lanes))}, word.element)
      .real;
}

}  // namespace tensorc::compiler
