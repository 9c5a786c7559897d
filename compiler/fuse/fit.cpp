#include "compiler/fuse/fit.hpp"

#include <algorithm>
#include <array>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/fuse/tile_source.hpp"
#include "compiler/lower/backend.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
namespace tile = ir::tile;

/// Whether `condition` holds at some, or at every, point of each tile at which `within` does.
Scalar table_of(const Scalar& within, const Scalar& condition, Op combiner, const Tiling& tiling,
                const tile::Extents& extents) {
  const Scalar flag = term_where(within, ir::cast(condition, DType::i32), combiner);
  const DistinctItems items = distinct_items(flag, extents);
  const std::int64_t rows = flag.uses(tile::row) ? extents.rows : 1;
  const std::int64_t columns = flag.uses(tile::column) ? extents.columns : 1;
  const Shape sides{std::min<std::int64_t>(tiling.rows(), rows), std::min<std::int64_t>(tiling.columns, columns)};
  const Shape shape{items.count, ir::ceil_div(rows, sides[0]), ir::ceil_div(columns, sides[1])};
  const Index row = Index::axis(1, shape[1]) * sides[0] + Index::axis(3, sides[0]);
  const Index column = Index::axis(2, shape[2]) * sides[1] + Index::axis(4, sides[1]);
  const Scalar exists = conjoin(ir::at_most(row, rows - 1), ir::at_most(column, columns - 1));
  const Scalar body = term_where(exists, ir::substitute(flag, std::array{items.item, row, column}), combiner);
  const Definition table = simplify(Definition::reduce("tiles", shape, combiner, sides, body));
  return ir::load(table, {items.subscript, Index::axis(tile::row, shape[1]), Index::axis(tile::column, shape[2])});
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
  Scalar within = truth(true);
  Scalar all_others = truth(true);
  Scalar selected = truth(true);
  for (const tile::Literal& literal : std::exchange(tiles.literals, {})) {
    const Scalar& condition = literal.condition;
    if (condition.op() == Op::inequality && condition.index().is_linear_in(tile::row) &&
        condition.index().is_linear_in(tile::column)) {
      tiles.literals.push_back(literal);
      tiles.bounds.push_back(condition.index());
      within = conjoin(within, condition);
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
  tiles.table = {
      table_of(within, all_others, Op::maximum, tiling, extents),
      is_true(selected) ? ir::constant(true, DType::i32) : table_of(within, selected, Op::minimum, tiling, extents)};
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
