#include "compiler/fuse/fit.hpp"

#include <algorithm>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/fuse/tile_source.hpp"
#include "compiler/fuse/tile_table.hpp"
#include "compiler/lower/backend.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;
namespace tile = ir::tile;

bool occurs_in(const Scalar& node, const tile::Statements& statements) {
  return std::ranges::any_of(statements, [&](const tile::Statement& statement) {
    return std::ranges::count(ir::nodes_of(sources_of(statement).back()), node) > 0;
  });
}

void fit_tile_set(tile::Kernel& kernel, const Tiling& tiling) {
  const tile::Extents& extents = kernel.extents;
  tile::TileSet& tiles = kernel.tiles;
  std::vector<TabledLiteral> others;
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
    others.push_back({literal, is_select});
  }
  constexpr std::int64_t fewest_columns = 512;
  if (others.empty() || extents.columns < fewest_columns) return;
  for (const TabledLiteral& other : others) tiles.literals.push_back(other.literal);
  tiles.table = tile_table(tiles.bounds, others, tiling, extents);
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
