#include "compiler/fuse/fit.hpp"

#include <algorithm>
#include <functional>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/fuse/expand.hpp"
#include "compiler/fuse/tile_source.hpp"
#include "compiler/fuse/tile_table.hpp"
#include "compiler/lower/backend.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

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

/// Whether a condition compares numbers that are computed, or that the sweep also uses, as a ReLU's does. Such a one
/// seldom fails in a whole tile.
bool is_activation(const Scalar& condition, const tile::Statements& sweep) {
  if (condition.op() != Op::less && condition.op() != Op::less_equal) return false;
  const auto elsewhere = [&](const Scalar& node) { return node == condition ? truth(true) : node; };
  return std::ranges::any_of(ir::nodes_of(condition), [&](const Scalar& node) {
    const auto uses_it = [&](const tile::Statement& statement) {
      return ir::reads(ir::rewrite(sources_of(statement).back(), elsewhere), node.tensor());
    };
    return is_matrix_read(node) && ir::is_float(node.dtype()) &&
           (node.tensor().kind() != ir::Definition::Kind::input || std::ranges::any_of(sweep, uses_it));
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
    const auto is_safe = [](const Scalar& node) { return !ir::is_read(node) || is_kept_inside(node); };
    if (!reads_stay_inside(condition, extents.domain(1)) && !std::ranges::all_of(ir::nodes_of(condition), is_safe))
      continue;
    if (is_activation(condition, kernel.sweep)) continue;
    others.push_back({literal, is_select});
  }
  constexpr std::int64_t fewest_columns = 512;
  if (others.empty() || extents.columns < fewest_columns) return tiles.exceptions.clear();
  for (const TabledLiteral& other : others) tiles.literals.push_back(other.literal);
  tiles.table = tile_table(tiles, others, tiling, extents);
  if (tiling.orders_rows && kernel.parts == 1) tiles.order = order_by_work(tiles, tiling, extents);
}

void rewrite_maps(tile::Kernel& kernel, const std::function<Scalar(const Scalar&)>& rewritten) {
  for (tile::Statement& statement : kernel.sweep) {
    if (auto* map = std::get_if<tile::Map>(&statement)) map->value = rewritten(map->value);
    if (auto* fold = std::get_if<tile::Fold>(&statement)) fold->value = rewritten(fold->value);
  }
  for (tile::Literal& literal : kernel.tiles.literals) literal.condition = rewritten(literal.condition);
}

/// Has earlier kernels write the vectors and the matrices that the sweep would read badly, or compute again and again.
void pack_swept_values(tile::Kernel& kernel, const Tiling& tiling, const Layouts& layouts) {
  const tile::Extents& extents = kernel.extents;
  const auto may_be_packed = [&](const Scalar& node) {
    const bool is_vector =
        node.uses(tile::column) ? !node.uses(tile::row) : kernel.sweeps_items() && node.uses(tile::row);
    return (is_vector || is_matrix_read(node)) && ir::is_float(node.dtype()) && !tile::reads_tiles(node) &&
           !tensors_in(node).empty() && reads_stay_inside(node, extents.domain(1));
  };
  ir::NodeMap<Scalar, Scalar> known;
  const std::function<Scalar(const Scalar&)> packed = [&](const Scalar& node) {
    if (const auto found = known.find(node); found != known.end()) return found->second;
    std::vector<Scalar> operands;
    const bool is_whole = may_be_packed(node);
    if (!is_whole) std::ranges::transform(node.operands(), std::back_inserter(operands), packed);
    const Scalar value = is_whole           ? backend_for(tiling).packed_value(node, tiling, extents, layouts)
                         : operands.empty() ? node
                                            : ir::with_operands(node, operands);
    return known.emplace(node, value).first->second;
  };
  rewrite_maps(kernel, packed);
}

/// Has each store of a long value read it from a map, which may be one that computes it anyway.
void store_from_maps(tile::Kernel& kernel) {
  TileSource tiles(kernel);
  tile::Statements& sweep = kernel.sweep;
  for (std::ptrdiff_t n = 0; n < std::ssize(sweep); ++n) {
    auto* store = std::get_if<tile::Store>(&sweep[n]);
    if (store == nullptr || store->condition || operations_of(store->value) <= most_operations_in_squares) continue;
    const Scalar value = store->value.op() == Op::cast ? store->value.operand(0) : store->value;
    if (value.dtype() != DType::f32 && value.dtype() != DType::f64) continue;
    const auto same = std::find_if(sweep.begin() + n, sweep.end(), [&](const tile::Statement& later) {
      const auto* map = std::get_if<tile::Map>(&later);
      return map != nullptr && map->value == value && map->tile.uses(tile::column);
    });
    const tile::Tile made =
        same != sweep.end() ? target_of(*same) : tiles.make("value", value.dtype(), kernel.extents.column());
    store->value = ir::cast(made, store->value.dtype());
    if (same == sweep.end()) {
      sweep.insert(sweep.begin() + n, tile::Map{made, value});
    } else {
      std::rotate(sweep.begin() + n, sweep.begin() + n + 1, same + 1);
      --n;
    }
  }
}

/// Loads what is the same for all columns once, before the sweep.
void hoist_row_loads(tile::Kernel& kernel) {
  TileSource tiles(kernel);
  ir::NodeMap<Scalar, tile::Tile> hoisted;
  const auto given = [&](const Scalar& node) {
    if (node.op() != Op::load || tile::is_tile(node) || !reads_stay_inside(node, kernel.extents.domain(1))) return node;
    const auto [entry, is_new] = hoisted.try_emplace(node, node);
    if (is_new) kernel.before.emplace_back(tile::Map{entry->second = tiles.make("given", node.dtype()), node});
    return entry->second;
  };
  const auto hoist = [&](const Scalar& node) {
    return node.uses(tile::row) && !node.uses(tile::column) ? given(node) : node;
  };
  rewrite_maps(kernel, [&](const Scalar& value) { return ir::rewrite(value, hoist); });
  // Nothing would hide the wait for what the last stores read of their item.
  for (tile::Statement& statement : kernel.after) {
    auto* store = std::get_if<tile::Store>(&statement);
    if (store == nullptr) continue;
    store->value = ir::rewrite(
        store->value, [&](const Scalar& node) { return (node.variables() >> tile::row) == 0 ? given(node) : node; });
  }
}

/// The largest values in the sweep's maps that read one product and no other tile of the step, and that are no masks.
std::vector<Scalar> values_of_only(const tile::Tile& product, const tile::Kernel& kernel) {
  ir::NodeSet<Scalar> others;
  for (const tile::Statement& statement : kernel.sweep) others.insert(target_of(statement));
  others.erase(product);
  std::vector<Scalar> found;
  ir::NodeSet<Scalar> seen;
  const std::function<void(const Scalar&)> search = [&](const Scalar& node) {
    if (!seen.insert(node).second || !ir::reads(node, product.tensor())) return;
    const bool stands_alone =
        node.dtype() == DType::f32 && node.op() != Op::select && reads_stay_inside(node, kernel.extents.domain(1)) &&
        std::ranges::none_of(ir::nodes_of(node), [&](const Scalar& part) { return others.contains(part); });
    stands_alone ? found.push_back(node) : void(std::ranges::for_each(node.operands(), search));
  };
  for (const tile::Statement& statement : kernel.sweep) {
    if (const auto* map = std::get_if<tile::Map>(&statement)) search(map->value);
  }
  return found;
}

/// Puts first the dot on which the most can be computed without the others, and gives that work a map of its own.
void compute_ahead(tile::Kernel& kernel) {
  constexpr double least_operations = 4;
  tile::Statements& sweep = kernel.sweep;
  const auto end_of_dots = std::ranges::find_if(sweep, [](const tile::Statement& statement) {
    return !std::holds_alternative<tile::Dot>(statement) || !target_of(statement).uses(tile::column);
  });
  if (end_of_dots - sweep.begin() < 2) return;
  std::optional<Scalar> ahead;
  auto first = sweep.begin();
  for (auto dot = sweep.begin(); dot != end_of_dots; ++dot) {
    const std::vector<Scalar> values = values_of_only(target_of(*dot), kernel);
    for (const Scalar& value : values.empty() ? values : ir::nodes_of(values.front())) {
      // Only what all of them share can take the product's place, and its registers.
      const auto has_it = [&](const Scalar& other) { return std::ranges::count(ir::nodes_of(other), value) > 0; };
      if (value.dtype() != DType::f32 || !ir::reads(value, target_of(*dot).tensor()) ||
          !reads_stay_inside(value, kernel.extents.domain(1)) || !std::ranges::all_of(values, has_it))
        continue;
      if (operations_of(value) > (ahead ? operations_of(*ahead) : least_operations))
        std::tie(ahead, first) = std::pair(value, dot);
    }
  }
  if (!ahead) return;
  std::rotate(sweep.begin(), first, first + 1);
  const tile::Tile early = TileSource(kernel).make("early", ahead->dtype(), kernel.extents.column());
  rewrite_maps(kernel, [&](const Scalar& value) {
    return ir::rewrite(value, [&](const Scalar& node) { return node == *ahead ? early : node; });
  });
  sweep.insert(end_of_dots, tile::Map{early, *ahead});
}

}  // namespace

tile::Kernel fitted_to(tile::Kernel kernel, const Tiling& tiling, const Layouts& layouts) {
  for (tile::Statement& statement : kernel.sweep) {
    auto* dot = std::get_if<tile::Dot>(&statement);
    if (dot != nullptr) *dot = backend_for(tiling).with_packed_factors(*dot, tiling, kernel.extents, layouts);
  }
  fit_tile_set(kernel, tiling);
  if (tiling.layout.rows.span(tile::Digit::Source::lane) > 1) store_from_maps(kernel);
  pack_swept_values(kernel, tiling, layouts);
  if (!kernel.sweeps_items()) hoist_row_loads(kernel);
  const bool is_alternating =
      tiling.instruction == Tiling::Instruction::group_mma && tiling.left != Tiling::Left::sliced && !tiling.overlaps;
  if (is_alternating) compute_ahead(kernel);
  return kernel;
}

}  // namespace tensorc::compiler
