#include "compiler/fuse/fit.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
namespace tile = ir::tile;

/// The items of a batch that differ in some value, as axis 0 of a new tensor.
struct DistinctItems {
  std::int64_t count;
  Index subscript;  ///< Of an item.
  Index item;       ///< One that has that subscript.
};

/// Finds a value that is the same for runs of items, like a key for a group of heads, or that repeats, like a bias.
DistinctItems distinct_items(const Scalar& value, const tile::Extents& extents) {
  constexpr int other = tile::inner + 1;
  constexpr std::int64_t most_tried = 1024;
  const Index inner = Index::axis(tile::inner, tile::width_of(value));
  const auto is_same_for = [&](const Index& item) {
    return !ir::substitute(value, std::array{item, extents.row(), extents.column(), inner}).uses(other);
  };
  for (std::int64_t count = 1; count < std::min(extents.batch, most_tried); ++count) {
    if (extents.batch % count != 0) continue;
    const std::int64_t copies = extents.batch / count;
    const Index own = Index::axis(0, count);
    const Index copy = Index::axis(other, copies);
    if (is_same_for(own * copies + copy)) return {count, floor_div(extents.item(), copies), own * copies};
    if (is_same_for(copy * count + own)) return {count, floor_mod(extents.item(), count), own};
  }
  return {extents.batch, extents.item(), extents.item()};
}

bool is_readable(const tile::Dot& dot, const Tiling& tiling, const Layouts& layouts) {
  const std::int64_t width = dot.width();
  if (dot.right.op() != Op::load || dot.right.dtype() != tiling.stored_type(dot) || width % tiling.grain() != 0)
    return false;
  const Index offset = layouts.offset_of(dot.right);
  if (offset.coefficient(tile::inner) != 1 || !offset.is_linear_in(tile::inner)) return false;
  const int bytes = size_of(dot.right.dtype());
  // Rows that are far apart by a power of two fall into the same few sets of a CPU's caches.
  const std::int64_t pitch = offset.coefficient(tile::column);
  if (tiling.instruction == Tiling::Instruction::vector_fma) return pitch == width || pitch * bytes % 2048 != 0;
  return offset.substitute(tile::inner, 0).common_factor() % tiling.grain() == 0 &&
         layouts.of(dot.right.tensor()).alignment() % 16 == 0;
}

/// The matrix as a dense tensor, with zeros after the end of each row.
Scalar packed_matrix(const tile::Dot& dot, const Tiling& tiling, const tile::Extents& extents) {
  const std::int64_t width = dot.width();
  const DistinctItems items = distinct_items(dot.right, extents);
  const Shape shape{items.count, extents.columns, ir::round_up(width, tiling.grain())};
  const std::vector<Index> axes = ir::axes_of(shape);
  const Scalar value = ir::substitute(dot.right, std::array{items.item, Index(), axes[1], axes[2]});
  const Scalar body = masked(ir::at_most(axes[2], width - 1), ir::cast(value, tiling.stored_type(dot)));
  return ir::load(simplify(Definition::map("packed", shape, body)),
                  {items.subscript, extents.column(), Index::axis(tile::inner, shape[2])});
}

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
  constexpr int first_number = 1 << 21;
  ir::NodeMap<Scalar, tile::Tile> hoisted;
  const auto hoist = [&](const Scalar& node) {
    if (node.op() != Op::load || tile::is_tile(node) || !node.uses(tile::row) || node.uses(tile::column) ||
        !reads_stay_inside(node, kernel.extents.domain(1)))
      return node;
    const auto count = static_cast<int>(hoisted.size());
    const auto [entry, is_new] = hoisted.try_emplace(
        node, tile::make_tile(fmt::format("given{}", count), first_number + count, node.dtype(), kernel.extents.row()));
    if (is_new) kernel.before.emplace_back(tile::Map{entry->second, node});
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
    if (dot != nullptr && !is_readable(*dot, tiling, layouts)) dot->right = packed_matrix(*dot, tiling, kernel.extents);
  }
  fit_tile_set(kernel, tiling);
  hoist_row_loads(kernel);
  return kernel;
}

}  // namespace tensorc::compiler
