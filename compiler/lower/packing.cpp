#include "compiler/lower/packing.hpp"

#include <algorithm>
#include <array>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/layouts.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

using ir::Index;
using ir::Scalar;

DistinctItems distinct_items(const Scalar& value, const ir::tile::Extents& extents) {
  constexpr int other = ir::tile::part + 1;
  constexpr std::int64_t most_tried = 1024;
  const Index inner = Index::axis(ir::tile::inner, ir::tile::width_of(value));
  const auto is_same_for = [&](const Index& item) {
    return !ir::substitute(value, std::array{item, extents.row(), extents.column(), inner}).uses(other);
  };
  for (const Size& count : divisors_of(extents.batch, most_tried - 1)) {
    if (count == extents.batch) continue;
    const Size copies = extents.batch / count;
    const Index own = Index::axis(0, count);
    const Index copy = Index::axis(other, copies);
    if (is_same_for(own * copies + copy)) return {count, floor_div(extents.item(), copies), own * copies};
    if (is_same_for(copy * count + own)) return {count, floor_mod(extents.item(), count), own};
  }
  return {extents.batch, extents.item(), extents.item()};
}

Scalar packed_factor(const Scalar& factor, int variable, std::int64_t width, DType dtype, int grain,
                     const ir::tile::Extents& extents) {
  const DistinctItems items = distinct_items(factor, extents);
  const Sizes shape{items.count, extents.domain(width)[variable], ir::round_up(width, grain)};
  const std::vector<Index> axes = ir::axes_of(shape);
  const Scalar value = ir::substitute(factor, std::array{items.item, axes[1], axes[1], axes[2]});
  const Scalar body = masked(ir::at_most(axes[2], width - 1), ir::cast(value, dtype));
  return ir::load(simplify(ir::Definition::map("packed", shape, body)),
                  {items.subscript, Index::axis(variable, shape[1]), Index::axis(ir::tile::inner, shape[2])});
}

Scalar packed_along(const Scalar& value, int variable, int grain, const ir::tile::Extents& extents) {
  const int other = variable == ir::tile::row ? ir::tile::column : ir::tile::row;
  const DistinctItems items = distinct_items(value, extents);
  const Sizes domain = extents.domain(1);
  const Sizes shape{items.count, value.uses(other) ? domain[other] : Size(1), ir::round_up(domain[variable], grain)};
  std::vector<Index> point = ir::axes_of(shape);
  const Scalar exists = ir::at_most(point[2], domain[variable] - 1);
  point[0] = items.item;
  if (variable == ir::tile::row) std::swap(point[1], point[2]);
  return ir::load(simplify(ir::Definition::map("packed", shape, masked(exists, ir::substitute(value, point)))),
                  {items.subscript, Index::axis(other, shape[1]), Index::axis(variable, domain[variable])});
}

std::optional<Scalar> packed_across_rows(const Scalar& load, const ir::tile::Extents& extents) {
  constexpr double fewest_reads = 8;
  const ir::Definition& tensor = load.tensor();
  const std::vector<Index>& subscripts = load.subscripts();
  const auto uses_row = [](const Index& subscript) { return subscript.uses(ir::tile::row); };
  const auto row = std::ranges::find(subscripts, extents.row());
  if (row == subscripts.end() || std::ranges::count_if(subscripts, uses_row) > 1 ||
      points_in(extents.domain(1)) < fewest_reads * points_in(tensor.shape()))
    return std::nullopt;
  return from_transposed_copy(load, static_cast<int>(row - subscripts.begin()));
}

bool is_worth_a_copy(const Scalar& value, const Tiling& tiling, const ir::tile::Extents& extents) {
  constexpr std::int64_t fewest_sharers = 16;
  if (!value.uses(ir::tile::row)) return likely(extents.rows > tiling.rows());
  if (!value.uses(ir::tile::column)) return likely(extents.columns > tiling.columns);
  return likely(distinct_items(value, extents).count * fewest_sharers <= extents.batch);
}

Scalar unwidened(const Scalar& factor) {
  const bool is_widened =
      factor.op() == ir::Op::cast && factor.dtype() == DType::f32 && ir::is_half(factor.operand(0).dtype());
  return is_widened ? factor.operand(0) : factor;
}

}  // namespace tensorc::compiler
