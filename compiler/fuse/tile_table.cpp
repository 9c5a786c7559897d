#include "compiler/fuse/tile_table.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/lower/masks.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
namespace tile = ir::tile;

/// That something holds at some point of a tile, and at every one.
struct Presence {
  Scalar some;
  Scalar every;
};

/// Values here are of the item, and of a row and a column that count tiles.
class TableBuilder {
 public:
  TableBuilder(const Tiling& tiling, const tile::Extents& extents)
      : extents_(extents),
        sides_{std::min<std::int64_t>(tiling.rows(), extents.rows),
               std::min<std::int64_t>(tiling.columns, extents.columns)},
        tiles_{extents.batch, ir::ceil_div(extents.rows, sides_[0]), ir::ceil_div(extents.columns, sides_[1])} {}

  /// A comparison of an integer of the row with one of the column follows from their ranges over each tile.
  std::optional<Presence> by_ranges(const tile::Literal& literal) const {
    const Scalar& condition = literal.condition;
    const auto is_of_one_side = [](const Scalar& value) {
      return ir::is_integer(value.dtype()) && !(value.uses(tile::row) && value.uses(tile::column));
    };
    if (!ir::is_comparison(condition.op()) || !std::ranges::all_of(condition.operands(), is_of_one_side))
      return std::nullopt;
    const auto [a_least, a_most] = range_of(condition.operand(0));
    const auto [b_least, b_most] = range_of(condition.operand(1));
    const auto at_most = [](const Scalar& a, const Scalar& b) { return ir::binary(Op::less_equal, a, b); };
    const bool is_order = condition.op() == Op::less || condition.op() == Op::less_equal;
    const Presence found =
        is_order ? Presence{ir::binary(condition.op(), a_least, b_most), ir::binary(condition.op(), a_most, b_least)}
                 : Presence{conjoin(at_most(a_least, b_most), at_most(b_least, a_most)),
                            conjoin(at_most(a_most, b_least), at_most(b_most, a_least))};
    return literal.truth != (condition.op() == Op::not_equal) ? found
                                                              : Presence{negate(found.every), negate(found.some)};
  }

  /// Looks at each point of the tiles that the bounds leave. One u32 holds two counts of points.
  Presence by_points(std::span<const Index> bounds, const Scalar& present, const Scalar& whole) const {
    constexpr std::int64_t unit = 1 << 16;
    const auto number = [](std::int64_t value) { return ir::constant(value, DType::u32); };
    const Scalar flag = ir::binary(Op::add, ir::cast(present, DType::u32), ir::select(whole, number(0), number(unit)));
    const Scalar counts = over_tiles(flag, Op::add, bounds);
    return {ir::binary(Op::less, number(0), ir::binary(Op::bit_and, counts, number(unit - 1))),
            ir::binary(Op::less, counts, number(unit))};
  }

  /// A running minimum from the last tile back.
  Scalar table_of(const Presence& presence) const {
    const std::int64_t count = tiles_[tile::column];
    const auto twice = [](const Index& number) { return ir::cast(ir::index_value(number * 2), DType::i32); };
    const Scalar entry = ir::select(
        presence.some,
        ir::binary(Op::add, twice(Index::axis(tile::column, count)), ir::cast(negate(presence.every), DType::i32)),
        twice(count));
    const DistinctItems items = distinct_items(entry, {tiles_[0], tiles_[1], tiles_[2]});
    const Shape shape{items.count, entry.uses(tile::row) ? tiles_[tile::row] : 1, count + 1};
    const std::vector<Index> axes = ir::axes_of(shape);
    const Scalar term = ir::select(
        ir::at_most(1, axes[2]), ir::substitute(entry, std::array{items.item, axes[1], count - axes[2]}), twice(count));
    const ir::Combiner least = ir::Combiner::of({ir::constant(ir::identity_of(Op::minimum, DType::i32), DType::i32)},
                                                true, [](std::span<const Scalar> a, std::span<const Scalar> b) {
                                                  return std::vector{ir::binary(Op::minimum, a[0], b[0])};
                                                });
    return ir::load(Definition::scan("next", shape, least, 2, ir::tuple({term})),
                    {items.subscript, axes[1], count - axes[2]});
  }

 private:
  std::pair<Scalar, Scalar> range_of(const Scalar& value) const {
    if (!value.uses(tile::row) && !value.uses(tile::column)) return {value, value};
    return {over_tiles(value, Op::minimum, {}), over_tiles(value, Op::maximum, {})};
  }

  /// Reduces a value of the point over each tile.
  Scalar over_tiles(const Scalar& value, Op combiner, std::span<const Index> bounds) const {
    const DistinctItems items = distinct_items(value, extents_);
    const bool has_rows = value.uses(tile::row);
    const bool has_columns = value.uses(tile::column);
    const Shape sides{has_rows ? sides_[0] : 1, has_columns ? sides_[1] : 1};
    const Shape shape{items.count, has_rows ? tiles_[tile::row] : 1, has_columns ? tiles_[tile::column] : 1};
    const std::vector<Index> axes = ir::axes_of(shape);
    const std::array box{Span{0, 1}, Span{axes[1] * sides[0], sides[0]}, Span{axes[2] * sides[1], sides[1]}};
    // As one axis, a tile's points are enough for a whole team of threads.
    const std::vector<Index> point = ir::unflatten(Index::axis(3, sides[0] * sides[1]), sides);
    const Index row = box[tile::row].first + point[0];
    const Index column = box[tile::column].first + point[1];
    Scalar counts = conjoin(ir::at_most(row, extents_.rows - 1), ir::at_most(column, extents_.columns - 1));
    for (const Index& bound : bounds) {
      if (has_rows && has_columns && !bound.uses(tile::batch))
        counts = conjoin(counts, ir::inequality(extreme_over(bound, box, true)));
    }
    const Scalar term = term_where(counts, ir::substitute(value, std::array{items.item, row, column}), combiner);
    return ir::load(simplify(Definition::reduce("tiles", shape, combiner, {sides[0] * sides[1]}, term)),
                    {items.subscript, axes[1], axes[2]});
  }

  tile::Extents extents_;
  Shape sides_;
  Shape tiles_;
};

}  // namespace

Scalar tile_table(std::span<const Index> bounds, std::span<const TabledLiteral> literals, const Tiling& tiling,
                  const tile::Extents& extents) {
  const TableBuilder builder(tiling, extents);
  Presence by_tile{truth(true), truth(true)};
  Presence by_point = by_tile;
  const auto add = [](Presence& to, const Presence& more, bool is_select) {
    to = {conjoin(to.some, more.some), is_select ? conjoin(to.every, more.every) : to.every};
  };
  for (const auto& [literal, is_select] : literals) {
    const std::optional<Presence> ranged = builder.by_ranges(literal);
    add(ranged ? by_tile : by_point, ranged.value_or(Presence{literal.holds(), literal.holds()}), is_select);
  }
  if (!is_true(by_point.some)) add(by_tile, builder.by_points(bounds, by_point.some, by_point.every), true);
  return builder.table_of(by_tile);
}

}  // namespace tensorc::compiler
