#include "compiler/fuse/fit.hpp"

#include <algorithm>
#include <array>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/fuse/tile_source.hpp"
#include "compiler/lower/backend.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
namespace tile = ir::tile;

/// A tile has fewer points than this, so one u32 holds two counts of them.
constexpr std::int64_t count_unit = 1 << 16;

/// For each tile that the bounds leave: its points at which `present` holds, plus `count_unit` times those at which
/// `whole` does not.
Scalar counts_of(std::span<const Index> bounds, const Scalar& present, const Scalar& whole, const Tiling& tiling,
                 const tile::Extents& extents) {
  const Scalar gaps = ir::select(whole, ir::zero(DType::u32), ir::constant(count_unit, DType::u32));
  const Scalar flag = ir::binary(Op::add, ir::cast(present, DType::u32), gaps);
  const DistinctItems items = distinct_items(flag, extents);
  const std::int64_t rows = flag.uses(tile::row) ? extents.rows : 1;
  const std::int64_t columns = flag.uses(tile::column) ? extents.columns : 1;
  const Shape sides{std::min<std::int64_t>(tiling.rows(), rows), std::min<std::int64_t>(tiling.columns, columns)};
  const Shape shape{items.count, ir::ceil_div(rows, sides[0]), ir::ceil_div(columns, sides[1])};
  const Index first_row = Index::axis(1, shape[1]) * sides[0];
  const Index first_column = Index::axis(2, shape[2]) * sides[1];
  // As one axis, a tile's points are enough for a whole team of threads.
  const std::vector<Index> point = ir::unflatten(Index::axis(3, sides[0] * sides[1]), sides);
  const Index row = first_row + point[0];
  const Index column = first_column + point[1];
  Scalar counts = conjoin(ir::at_most(row, rows - 1), ir::at_most(column, columns - 1));
  for (const Index& bound : bounds) {
    if (bound.uses(tile::batch) || rows == 1 || columns == 1) continue;
    const std::array box{Span{0, 1}, Span{first_row, sides[0]}, Span{first_column, sides[1]}};
    counts = conjoin(counts, ir::inequality(extreme_over(bound, box, true)));
  }
  const Scalar body = masked(counts, ir::substitute(flag, std::array{items.item, row, column}));
  const Definition table = simplify(Definition::reduce("tiles", shape, Op::add, {sides[0] * sides[1]}, body));
  return ir::load(table, {items.subscript, Index::axis(tile::row, shape[1]), Index::axis(tile::column, shape[2])});
}

/// `TileSet::table`, as a running minimum from the last tile back.
Scalar table_of(const Scalar& counts, std::int64_t tiles) {
  const auto number = [](std::int64_t value) { return ir::constant(value, DType::u32); };
  const Shape& counted = counts.tensor().shape();
  const Shape shape{counted[0], counted[1], tiles + 1};
  const std::vector<Index> axes = ir::axes_of(shape);
  const Index column = tiles - axes[2];
  const Scalar count = ir::load(counts.tensor(), {axes[0], axes[1], counted[2] > 1 ? column : 0});
  const Scalar entry = ir::binary(Op::add, ir::cast(ir::index_value(column * 2), DType::i32),
                                  ir::cast(ir::binary(Op::less_equal, number(count_unit), count), DType::i32));
  const Scalar none = ir::cast(ir::index_value(tiles * 2), DType::i32);
  const Scalar is_absent = ir::binary(Op::equal, ir::binary(Op::bit_and, count, number(count_unit - 1)), number(0));
  const Scalar term = ir::select(ir::at_most(1, axes[2]), ir::select(is_absent, none, entry), none);
  const ir::Combiner least = ir::Combiner::of({ir::constant(ir::identity_of(Op::minimum, DType::i32), DType::i32)},
                                              true, [](std::span<const Scalar> a, std::span<const Scalar> b) {
                                                return std::vector{ir::binary(Op::minimum, a[0], b[0])};
                                              });
  return ir::load(Definition::scan("next", shape, least, 2, ir::tuple({term})),
                  {counts.subscripts()[0], counts.subscripts()[1], tiles - Index::axis(tile::column, tiles + 1)});
}

bool occurs_in(const Scalar& node, const tile::Statements& statements) {
  return std::ranges::any_of(statements, [&](const tile::Statement& statement) {
    return std::ranges::count(ir::nodes_of(sources_of(statement).back()), node) > 0;
  });
}

void fit_tile_set(tile::Kernel& kernel, const Tiling& tiling) {
  const tile::Extents& extents = kernel.extents;
  tile::TileSet& tiles = kernel.tiles;
  std::vector<tile::Literal> others;
  Scalar all_others = truth(true);
  Scalar selected = truth(true);
  for (const tile::Literal& literal : std::exchange(tiles.literals, {})) {
    const Scalar& condition = literal.condition;
    if (condition.op() == Op::inequality && condition.index().is_linear_in(tile::row) &&
        condition.index().is_linear_in(tile::column)) {
      tiles.literals.push_back(literal);
      tiles.bounds.push_back(condition.index());
      continue;
    }
    // A bias that is seldom a mask is worth a second reading only if several items share it.
    const bool is_select = occurs_in(condition, kernel.sweep);
    if (!is_select && condition.uses(tile::row) && 4 * distinct_items(condition, extents).count > extents.batch)
      continue;
    if (!reads_stay_inside(condition, extents.domain(1))) continue;
    others.push_back(literal);
    all_others = conjoin(all_others, literal.holds());
    if (is_select) selected = conjoin(selected, literal.holds());
  }
  constexpr std::int64_t fewest_columns = 512;
  if (others.empty() || extents.columns < fewest_columns) return;
  tiles.literals.insert(tiles.literals.end(), others.begin(), others.end());
  tiles.table = table_of(counts_of(tiles.bounds, all_others, selected, tiling, extents),
                         ir::ceil_div(extents.columns, tiling.columns));
}

/// Loads what is the same for all columns once, before the sweep.
void hoist_row_loads(tile::Kernel& kernel) {
  TileSource tiles(kernel);
  ir::NodeMap<Scalar, tile::Tile> hoisted;
  const auto hoist = [&](const Scalar& node) {
    if (node.op() != Op::load || tile::is_tile(node) || !node.uses(tile::row) || node.uses(tile::column) ||
        !reads_stay_inside(node, kernel.extents.domain(1)))
      return node;
    const auto [entry, is_new] = hoisted.try_emplace(node, node);
    if (is_new) kernel.before.emplace_back(tile::Map{entry->second = tiles.make("given", node.dtype()), node});
    return entry->second;
  };
  for (tile::Statement& statement : kernel.sweep) {
    if (auto* map = std::get_if<tile::Map>(&statement)) map->value = ir::rewrite(map->value, hoist);
  }
  for (tile::Literal& literal : kernel.tiles.literals) literal.condition = ir::rewrite(literal.condition, hoist);
}

}  // namespace

tile::Kernel fitted_to(tile::Kernel kernel, const Tiling& tiling, const Layouts& layouts) {
  for (tile::Statement& statement : kernel.sweep) {
    auto* dot = std::get_if<tile::Dot>(&statement);
    if (dot != nullptr) *dot = backend_for(tiling).with_packed_factors(*dot, tiling, kernel.extents, layouts);
  }
  fit_tile_set(kernel, tiling);
  hoist_row_loads(kernel);
  return kernel;
}

}  // namespace tensorc::compiler
