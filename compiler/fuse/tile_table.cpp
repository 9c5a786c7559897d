#include "compiler/fuse/tile_table.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/lower/masks.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/layout.hpp"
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
        sides_{std::min<std::int64_t>(tiling.rows(), upper_bound(extents.rows)),
               std::min<std::int64_t>(tiling.columns, upper_bound(extents.columns))},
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

  /// Linear inequalities, joined by and and or, follow from the corners of each tile.
  std::optional<Presence> by_corners(const tile::Literal& literal) const {
    if (!is_on_indices(literal.condition)) return std::nullopt;
    const Scalar condition = implied_on_indices(literal.condition, literal.truth);
    const auto is_curved = [](const Scalar& node) { return node.op() == Op::inequality && !node.index().is_linear(); };
    if (std::ranges::any_of(ir::nodes_of(condition), is_curved)) return std::nullopt;
    const std::vector<Index> axes = ir::axes_of(tiles_);
    const std::array box{Stretch{axes[0], 1}, Stretch{axes[1] * sides_[0], sides_[0]},
                         Stretch{axes[2] * sides_[1], sides_[1]}};
    const auto at_extremes = [&](bool are_greatest) {
      return ir::rewrite(condition, [&](const Scalar& node) {
        return node.op() == Op::inequality ? all_hold(std::array{extreme_over(node.index(), box, are_greatest)}) : node;
      });
    };
    return Presence{at_extremes(true), at_extremes(false)};
  }

  /// Whether a value is the same throughout each square of several points, as a mask of blocks is.
  bool is_coarse(const Scalar& value) const {
    return step_along(tile::row, value) > 1 && step_along(tile::column, value) > 1;
  }

  /// A condition on one of many stored slices, which each square of points chooses, follows from a summary of each
  /// slice.
  std::optional<Presence> by_slices(const tile::Literal& literal) const {
    const std::vector<Scalar> nodes = ir::nodes_of(literal.condition);
    const auto gather = std::ranges::find(nodes, Op::gather, &Scalar::op);
    if (gather == nodes.end() || gather->operands().size() < 2 || !is_coarse(gather->operand(0))) return std::nullopt;
    const Definition& slices = gather->tensor();
    const auto with = [&](const Scalar& element) {
      return ir::rewrite(literal.holds(), [&](const Scalar& node) { return node == *gather ? element : node; });
    };
    const Sizes slice(slices.shape().begin() + 1, slices.shape().end());
    if (with(ir::zero(gather->dtype())).variables() != 0 || ir::element_count(slice) >= unit) return std::nullopt;
    const Scalar holds = with(ir::whole_load(slices));
    const Definition counts =
        Definition::reduce("slices", {slices.shape()[0]}, Op::add, slice, flag_of({holds, holds}));
    return from_counts(ir::gather(counts, {gather->operand(0)}));
  }

  /// Looks at each point of the tiles that the bounds leave.
  Presence by_points(std::span<const Index> bounds, const Presence& at_point) const {
    return from_counts(sum_over_tiles(flag_of(at_point), bounds));
  }

  Scalar somewhere(const Scalar& condition) const {
    return is_false(condition) ? condition : ir::cast(range_of(ir::cast(condition, DType::i32)).second, DType::boolean);
  }

  /// A running minimum from the last tile back.
  Scalar table_of(const Presence& presence) const {
    const Size count = tiles_[tile::column];
    const auto twice = [](const Index& number) { return ir::cast(ir::index_value(number * 2), DType::i32); };
    const Scalar entry = ir::select(
        presence.some,
        ir::binary(Op::add, twice(Index::axis(tile::column, count)), ir::cast(negate(presence.every), DType::i32)),
        twice(count));
    const DistinctItems items = distinct_items(entry, {tiles_[0], tiles_[1], tiles_[2]});
    const Sizes shape{items.count, entry.uses(tile::row) ? tiles_[tile::row] : Size(1), count + 1};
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

  /// Ranks the tiles of rows by how many tiles they visit, and then finds the one of each rank.
  Scalar order_of(const tile::TileSet& tiles) const {
    const Scalar& table = tiles.table.value();
    const DistinctItems items = distinct_items(table, {tiles_[0], tiles_[1], tiles_[2] + 1});
    const Sizes shape{items.count, tiles_[tile::row]};
    const std::vector<Index> axes = ir::axes_of(shape);
    const auto as_number = [](const Index& index) { return ir::cast(ir::index_value(index), DType::i32); };
    const auto summed = [&](const char* name, Size count, const Scalar& term) {
      return simplify(Definition::reduce(name, shape, Op::add, {count}, ir::cast(term, DType::i32)));
    };

    const Index column = Index::axis(2, tiles_[tile::column]);
    const std::array box{Stretch{items.item, 1}, Stretch{axes[1] * sides_[0], sides_[0]},
                         Stretch{column * sides_[1], sides_[1]}};
    Scalar is_visited =
        ir::binary(Op::less, ir::substitute(table, std::array{items.item, axes[1], column}), as_number(column * 2 + 2));
    for (const Index& bound : tiles.bounds)
      is_visited = conjoin(is_visited, ir::inequality(extreme_over(bound, box, true)));
    const Definition work = summed("work", tiles_[tile::column], is_visited);

    const Index other = Index::axis(2, shape[1]);
    const Scalar own = ir::load(work, axes);
    const Scalar others = ir::load(work, {axes[0], other});
    const Definition rank = summed("rank", shape[1],
                                   ir::select(ir::at_most(other + 1, axes[1]), ir::binary(Op::less_equal, own, others),
                                              ir::binary(Op::less, own, others)));
    const Scalar has_rank = ir::binary(Op::equal, ir::load(rank, {axes[0], other}), as_number(axes[1]));
    const Definition order = summed("order", shape[1], ir::select(has_rank, as_number(other), ir::zero(DType::i32)));
    return ir::load(order, {items.subscript, axes[1]});
  }

 private:
  /// One u32 counts the points at which something is present, and in units of this those at which it is not whole.
  static constexpr std::int64_t unit = 1 << 16;

  static Scalar number(std::int64_t value) { return ir::constant(value, DType::u32); }
  static Scalar flag_of(const Presence& at_point) {
    return ir::binary(Op::add, ir::cast(at_point.some, DType::u32),
                      ir::select(at_point.every, number(0), number(unit)));
  }
  static Presence from_counts(const Scalar& counts) {
    return {ir::binary(Op::less, number(0), ir::binary(Op::bit_and, counts, number(unit - 1))),
            ir::binary(Op::less, counts, number(unit))};
  }

  /// The least and the greatest value over each tile. One kernel finds both, in short stretches that serve all tiles
  /// of rows and of columns alike.
  std::pair<Scalar, Scalar> range_of(const Scalar& value) const {
    if (!value.uses(tile::row) && !value.uses(tile::column)) return {value, value};
    const int variable = value.uses(tile::row) ? tile::row : tile::column;
    const Size extent = extents_.domain(1)[variable];
    const std::int64_t side = sides_[variable - tile::row];
    constexpr std::int64_t usual_stretch = 32;
    const std::int64_t stretch = side % usual_stretch == 0 ? usual_stretch : side;
    const DistinctItems items = distinct_items(value, extents_);
    const Sizes shape{items.count, tiles_[variable] * side / stretch, 2};
    const std::vector<Index> axes = ir::axes_of(shape);
    const Index place = axes[1] * stretch + Index::axis(3, stretch);
    const Scalar own = ir::substitute(value, std::array{items.item, place, place});
    // Flipping its bits reverses the order of an integer.
    const Scalar term = ir::select(ir::at_most(axes[2], 0), own, ir::unary(Op::bit_not, own));
    const Definition peaks = simplify(Definition::reduce(
        "tiles", shape, Op::maximum, {stretch}, term_where(ir::at_most(place, extent - 1), term, Op::maximum)));
    const auto peak = [&](int which) {
      const Index first = Index::axis(variable, tiles_[variable]) * (side / stretch);
      Scalar greatest = ir::load(peaks, {items.subscript, first, which});
      for (std::int64_t n = 1; n < side / stretch; ++n)
        greatest = ir::binary(Op::maximum, greatest, ir::load(peaks, {items.subscript, first + n, which}));
      return greatest;
    };
    return {ir::unary(Op::bit_not, peak(1)), peak(0)};
  }

  /// The length, which divides a tile's side, of the runs along the rows or the columns in which a value is the same.
  std::int64_t step_along(int variable, const Scalar& value) const {
    constexpr std::int64_t shortest_run = 8;
    constexpr int within = tile::part + 1;
    const Sizes domain = extents_.domain(1);
    for (std::int64_t step = sides_[variable - tile::row]; value.uses(variable) && step >= shortest_run; --step) {
      if (sides_[variable - tile::row] % step != 0) continue;
      std::vector<Index> point = ir::axes_of(domain);
      point[variable] = Index::axis(variable, ir::ceil_div(domain[variable], step)) * step + Index::axis(within, step);
      if (!ir::substitute(value, point).uses(within)) return step;
    }
    return 1;
  }

  /// Sums a value over each tile, with one term for each square in which it is the same.
  Scalar sum_over_tiles(const Scalar& value, std::span<const Index> bounds) const {
    const DistinctItems items = distinct_items(value, extents_);
    const bool has_rows = value.uses(tile::row);
    const bool has_columns = value.uses(tile::column);
    const Sizes sides{has_rows ? sides_[0] : 1, has_columns ? sides_[1] : 1};
    const Sizes shape{items.count, has_rows ? tiles_[tile::row] : Size(1),
                      has_columns ? tiles_[tile::column] : Size(1)};
    const std::vector<Index> axes = ir::axes_of(shape);
    const std::array box{Stretch{0, 1}, Stretch{axes[1] * sides[0], sides[0]}, Stretch{axes[2] * sides[1], sides[1]}};
    // As one axis, a tile's points are enough for a whole team of threads.
    const std::array steps{step_along(tile::row, value), step_along(tile::column, value)};
    const Sizes squares{sides[0] / steps[0], sides[1] / steps[1]};
    const Index square = Index::axis(3, squares[0] * squares[1]);
    const std::vector<Index> point = ir::unflatten(square, squares);
    const Index row = box[tile::row].first + point[0] * steps[0];
    const Index column = box[tile::column].first + point[1] * steps[1];
    Scalar counts = conjoin(ir::at_most(row, extents_.rows - 1), ir::at_most(column, extents_.columns - 1));
    for (const Index& bound : bounds) {
      if (has_rows && has_columns && !bound.uses(tile::batch))
        counts = conjoin(counts, ir::inequality(extreme_over(bound, box, true)));
    }
    const Size terms = squares[0] * squares[1];
    const Definition sums = simplify(Definition::reduce(
        "tiles", shape, Op::add, {terms}, masked(counts, ir::substitute(value, std::array{items.item, row, column}))));
    return ir::load(sums, {items.subscript, axes[1], axes[2]});
  }

  tile::Extents extents_;
  Shape sides_;
  Sizes tiles_;
};

}  // namespace

Scalar tile_table(const tile::TileSet& tiles, std::span<const TabledLiteral> literals, const Tiling& tiling,
                  const tile::Extents& extents) {
  const TableBuilder builder(tiling, extents);
  Presence by_tile{truth(true), truth(true)};
  Presence by_square = by_tile;
  Presence by_point = by_tile;
  const auto add = [](Presence& to, const Presence& more, bool is_select) {
    to = {conjoin(to.some, more.some), is_select ? conjoin(to.every, more.every) : to.every};
  };
  for (const auto& [literal, is_select] : literals) {
    std::optional<Presence> ranged = builder.by_corners(literal);
    if (!ranged) ranged = builder.by_ranges(literal);
    const std::optional<Presence> sliced = ranged ? std::nullopt : builder.by_slices(literal);
    Presence& unranged = sliced || builder.is_coarse(literal.condition) ? by_square : by_point;
    add(ranged ? by_tile : unranged, ranged.value_or(sliced.value_or(Presence{literal.holds(), literal.holds()})),
        is_select);
  }
  for (const Presence& at_point : {by_square, by_point}) {
    if (!is_true(at_point.some)) add(by_tile, builder.by_points(tiles.bounds, at_point), true);
  }
  for (const int variable : {tile::row, tile::column}) {
    Scalar any = truth(false);
    for (const Scalar& exception : tiles.exceptions) {
      if (exception.uses(tile::row) == (variable == tile::row)) any = disjoin(any, exception);
    }
    by_tile.some = disjoin(by_tile.some, builder.somewhere(any));
  }
  return builder.table_of(by_tile);
}

Scalar order_by_work(const tile::TileSet& tiles, const Tiling& tiling, const tile::Extents& extents) {
  return TableBuilder(tiling, extents).order_of(tiles);
}

}  // namespace tensorc::compiler
