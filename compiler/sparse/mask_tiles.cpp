#include "compiler/sparse/mask_tiles.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/rewrite/fuse.hpp"
#include "compiler/sparse/boxes.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

constexpr std::int64_t tile_side = 64;
/// A smaller mask takes too little memory to matter, and tile kernels make no table for it.
constexpr std::int64_t fewest_columns = 512;

/// If a node is a load of bool, or compares a load with a constant: that load.
std::optional<Scalar> tested_by(const Scalar& node) {
  if (node.op() == Op::load) return node.dtype() == DType::boolean ? std::optional(node) : std::nullopt;
  if (!ir::is_comparison(node.op()) && !(node.op() == Op::cast && node.dtype() == DType::boolean)) return std::nullopt;
  std::vector<Scalar> operands = node.operands();
  std::erase_if(operands, [](const Scalar& operand) { return operand.op() == Op::constant; });
  const bool is_of_load = operands.size() == 1 && operands[0].op() == Op::load && operands[0].dtype() != DType::boolean;
  return is_of_load ? std::optional(operands[0]) : std::nullopt;
}

bool is_mask_of_dense_map(const Definition& input, const ir::Program& program) {
  ir::NodeSet<Definition> masks{input};
  const auto is_mask = [&](const Scalar& read) { return masks.contains(read.tensor()); };
  bool is_made_dense = false;
  for (const Definition& reader : ir::definitions_of(program.outputs)) {
    if (reader.kind() == Definition::Kind::input) continue;
    const Scalar untested = ir::rewrite(reader.body(), [&](const Scalar& node) {
      const std::optional<Scalar> load = tested_by(node);
      return load && load->tensor() == input ? truth(true) : node;
    });
    if (ir::reads(untested, input)) return false;
    if (std::ranges::none_of(ir::operands_of(reader), [&](const Definition& read) { return masks.contains(read); }))
      continue;
    if (reader.dtype() == DType::boolean) {
      masks.insert(reader);
    } else if (!has_blocks(clauses_of(reader.body(), is_mask, false))) {
      is_made_dense = true;
    }
  }
  return is_made_dense && std::ranges::count(program.outputs, input) == 0;
}

/// Tiles span the last two axes.
std::int64_t side_along(int axis, int rank) { return axis >= rank - 2 ? tile_side : 1; }

TiledMask tiled(const Definition& input, const ir::Pattern& blocks, int position) {
  const int rank = input.rank();
  Mesh mesh = blocks.cuts();
  Mesh even(rank);
  Sizes grid;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t side = side_along(axis, rank);
    grid.push_back(ir::ceil_div(input.shape()[axis], side));
    for (std::int64_t n = 0; n <= grid.back(); ++n) even[axis].push_back(n * side);
    add_cuts(mesh[axis], even[axis], 0);
  }
  const Scalar whole = ir::whole_load(input);
  const std::vector<int> axes = variables_from(0, rank);
  const Relation cells =
      project(expand(cells_reading(whole, blocks_of(blocks), blocks.cuts(), mesh), axes, {}, mesh), axes);
  const Relation tiles = blocks_read(whole, cells, mesh, even);
  return {input,
          Definition::input("grid", position, DType::i64, grid),
          Definition::input("tiles", position + 1, input.dtype(),
                            {std::max<std::int64_t>(tiles.count, 1), tile_side, tile_side}),
          std::move(mesh),
          cells,
          std::make_shared<const ir::Pattern>(std::move(even), tiles.sections, tiles.count)};
}

/// What `test`, which tests `load`, is in terms of the grid and the tiles.
Scalar by_tiles(const Scalar& test, const Scalar& load, const TiledMask& mask) {
  const int rank = mask.input.rank();
  std::vector<Index> place;
  for (const Index& subscript : load.subscripts())
    place.push_back(floor_div(subscript, side_along(static_cast<int>(place.size()), rank)));
  const Scalar number = ir::load(mask.grid, place);
  const auto within_tile = [&](int axis) { return ir::index_value(floor_mod(load.subscripts()[axis], tile_side)); };
  const Scalar element = ir::gather(
      mask.tiles, {ir::clamped(number, mask.tiles.shape()[0]), within_tile(rank - 2), within_tile(rank - 1)});
  const auto of = [&](const Scalar& value) {
    return ir::rewrite(test, [&](const Scalar& node) { return node == load ? value : node; });
  };
  const Scalar is_present = ir::binary(Op::less_equal, ir::zero(DType::i64), number);
  const bool holds_for_zero = is_true(simplify(of(ir::zero(load.dtype())), ir::Facts(ir::Zone(Sizes{}))));
  return holds_for_zero ? ir::binary(Op::bit_or, ir::unary(Op::bit_not, is_present), of(element))
                        : ir::binary(Op::bit_and, is_present, of(element));
}

}  // namespace

double TiledMask::share() const { return static_cast<double>(pattern->count()) / points_in(grid.shape()); }

std::pair<Store, Store> TiledMask::add_to(Draft& draft, const Store& blocks) const {
  const Descriptor grid_layout(grid.dtype(), grid.shape(), {}, size_of(grid.dtype()));
  std::vector<std::int64_t> numbers(grid_layout.size(), -1);
  for (std::int64_t tile = 0; tile < pattern->count(); ++tile) {
    const std::span<const std::int32_t> place = pattern->coordinates(tile);
    numbers[std::inner_product(place.begin(), place.end(), grid_layout.strides().begin(), std::int64_t{0})] = tile;
  }
  const Store stored = draft.new_store(dense_format(tiles), Slot::Base::workspace);
  if (blocks.size() < stored.size()) draft.clear(stored, input.name(), "the mask does not fill its tiles");
  const Scalar whole = ir::whole_load(input);
  add_map(draft,
          {whole, {{whole, blocks}}, store_at(packed_format(tiles.dtype(), pattern), stored.data), cells.variables},
          cells, cells, mesh, input.name());
  return {store_at({grid_layout}, draft.add_table(numbers)), stored};
}

std::vector<TiledMask> read_masks_by_tiles(ir::Program& program, std::span<const Format> inputs) {
  std::vector<TiledMask> masks;
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    const Definition input = program.inputs[n];
    const ir::Pattern* const blocks = inputs[input.position()].pattern.get();
    const int rank = input.rank();
    if (blocks == nullptr || rank < 2 || input.shape()[rank - 1] < fewest_columns ||
        input.shape()[rank - 2] < tile_side)
      continue;
    ir::Program viewed = inline_views(program);
    if (!is_mask_of_dense_map(input, viewed)) continue;
    const TiledMask& mask = masks.emplace_back(tiled(input, *blocks, static_cast<int>(program.inputs.size())));
    const std::vector<ir::Check> checks = program.checks;
    program = ir::rewrite(viewed, [&](const Definition& /*original*/, const Definition& now) {
      return now.with_body(ir::rewrite(now.body(), [&](const Scalar& node) {
        const std::optional<Scalar> load = tested_by(node);
        return load && load->tensor() == input ? by_tiles(node, *load, mask) : node;
      }));
    });
    program.checks = checks;
    program.inputs.insert(program.inputs.end(), {mask.grid, mask.tiles});
  }
  return masks;
}

}  // namespace tensorc::compiler::sparse
