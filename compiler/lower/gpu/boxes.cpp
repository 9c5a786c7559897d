#include "compiler/lower/gpu/boxes.hpp"

#include <limits>

#include "compiler/lower/gpu/tiling.hpp"

namespace tensorc::compiler {

using ir::Index;

void BoxSource::copy(TileBlock& block, const Index& along, const Index& line, const ir::loop::Access& to,
                     const ir::loop::Access& barrier) const {
  std::vector<Index> corner{along, line};
  for (const Index& axis : item_axes) corner.push_back(axis.substitute(ir::tile::batch, block.item()));
  ir::loop::BoxCopy statement{map, {}, to, barrier};
  for (const Index& coordinate : corner)
    statement.corner.push_back(cast(block.indexer.evaluate(coordinate), DType::i32).id);
  block.builder.add(std::move(statement));
}

// Each term of the offset is an axis of the map.
std::optional<BoxSource> box_source(TileBlock& block, const ir::Scalar& factor, CopiedSide along, CopiedSide lines) {
  constexpr std::size_t most_item_axes = 3;
  constexpr std::int64_t most_extent = std::numeric_limits<std::int32_t>::max();
  constexpr std::int64_t most_stride_bytes = std::int64_t{1} << 40;
  if (!block.target().has_tensor_maps || factor.op() != ir::Op::load ||
      !ir::loop::is_box(along.extent, lines.extent, size_of(factor.dtype())))
    return std::nullopt;
  const View& view = block.view_of(factor.tensor());
  const Index offset = view.offset_of(factor.subscripts());
  const int bytes = size_of(factor.dtype());
  if (offset.coefficient(along.variable) != 1 || !offset.is_linear_in(along.variable) ||
      !offset.is_linear_in(lines.variable) || !divides(piece_bytes, offset.constant() * bytes) ||
      block.argument(view.argument).alignment % piece_bytes != 0)
    return std::nullopt;

  const Sizes domain = block.kernel().extents.domain(ir::tile::width_of(factor));
  const bool is_vector = lines.extent == 1;
  Sizes extents{domain[along.variable], is_vector ? Size(1) : domain[lines.variable]};
  Sizes strides{is_vector ? Size(piece_bytes) : offset.coefficient(lines.variable)};
  BoxSource source{};
  for (const auto& [coefficient, atom] : offset.terms()) {
    const Index axis(Index::Term{1, atom});
    if (!axis.uses(ir::tile::batch)) continue;
    if (atom->range.lo < 0) return std::nullopt;
    source.item_axes.push_back(axis);
    extents.push_back(atom->range.hi + 1);
    strides.push_back(coefficient);
  }
  const auto suits = [&](const Size& stride) {
    return surely(stride > 0) && divides(piece_bytes, stride * bytes) &&
           upper_bound(stride * bytes) < most_stride_bytes;
  };
  if (source.item_axes.size() > most_item_axes ||
      std::ranges::any_of(extents, [](const Size& extent) { return upper_bound(extent) > most_extent; }) ||
      !std::ranges::all_of(strides, suits))
    return std::nullopt;

  const auto size = [&](const Size& number) { return block.builder.size(number, DType::i64).id; };
  ir::loop::TensorMap map{view.argument, size(offset.constant()), {}, {}, along.extent, lines.extent};
  std::ranges::transform(extents, std::back_inserter(map.extents), size);
  std::ranges::transform(strides, std::back_inserter(map.strides), size);
  source.map = block.builder.add_tensor_map(std::move(map));
  return source;
}

}  // namespace tensorc::compiler
