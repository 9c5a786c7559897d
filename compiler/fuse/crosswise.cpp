#include "compiler/fuse/crosswise.hpp"

#include <algorithm>
#include <array>

#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/fuse/tile_source.hpp"
#include "compiler/lower/tiling.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Scalar;
namespace tile = ir::tile;

/// Each part has a whole copy of the guest's sums.
constexpr std::int64_t most_row_parts = 4;
/// A call can be interrupted only between its blocks.
constexpr double most_terms_in_block = 5e10;

/// Writes the guest's sweep into the host's.
class GuestWriter {
 public:
  GuestWriter(tile::Kernel& host, const tile::Kernel& guest) : host_(host), guest_(guest), new_tiles_(host) {}

  /// Returns false if the host lacks one of its products, skips a tile that it needs, or it has other statements.
  bool run() && {
    std::vector<tile::Literal> literals = guest_.tiles.literals;
    for (tile::Literal& literal : literals) literal.condition = turned(literal.condition);
    const auto is_shared = [&](const tile::Literal& literal) { return std::ranges::count(literals, literal) > 0; };
    if (!std::ranges::all_of(host_.tiles.literals, is_shared)) return false;
    for (const Scalar& exception : guest_.tiles.exceptions) host_.tiles.exceptions.push_back(turned(exception));
    return std::ranges::all_of(guest_.sweep, [&](const tile::Statement& statement) {
      if (const auto* map = std::get_if<tile::Map>(&statement)) return add(*map);
      const auto* dot = std::get_if<tile::Dot>(&statement);
      return dot != nullptr && (dot->sums_columns() ? add(*dot) : find_in_host(*dot));
    });
  }

 private:
  Scalar turned(const Scalar& value) const {
    const Size width = tile::width_of(value);
    const tile::Extents& extents = host_.extents;
    const Scalar swapped = ir::substitute(
        value, std::array{extents.item(), extents.column(), extents.row(), ir::Index::axis(tile::inner, width),
                          ir::Index::axis(tile::part, guest_.parts)});
    return simplify(
        ir::rewrite(swapped, [&](const Scalar& node) { return tile::is_tile(node) ? tiles_.at(node.tensor()) : node; }),
        ir::Facts(ir::Zone(extents.domain(width))));
  }

  bool find_in_host(const tile::Dot& dot) {
    for (const tile::Dot& own : dots_of(host_)) {
      if (!own.sums_columns() && own.left == turned(dot.right) && own.right == turned(dot.left))
        tiles_.emplace(dot.tile.tensor(), own.tile);
    }
    return tiles_.contains(dot.tile.tensor());
  }

  bool add(const tile::Map& map) {
    const auto is_known = [&](const Scalar& node) { return !tile::is_tile(node) || tiles_.contains(node.tensor()); };
    if (!map.tile.uses(tile::column) || !std::ranges::all_of(ir::nodes_of(map.value), is_known)) return false;
    const Scalar value = turned(map.value);
    const ir::Facts facts((ir::Zone(host_.extents.domain(1))));
    const auto same = std::ranges::find_if(host_.sweep, [&](const tile::Statement& statement) {
      const auto* own = std::get_if<tile::Map>(&statement);
      return own != nullptr && own->tile.uses(tile::column) && simplify(own->value, facts) == value;
    });
    if (same != host_.sweep.end()) return tiles_.emplace(map.tile.tensor(), target_of(*same)).second;
    // Beside the host's own maps, it shares what they compute.
    const tile::Tile term = new_tiles_.make("term", value.dtype(), host_.extents.column());
    const auto first_sum = std::ranges::find_if(
        host_.sweep, [](const tile::Statement& statement) { return target_of(statement).uses(tile::inner); });
    host_.sweep.insert(first_sum, tile::Map{term, value});
    return tiles_.emplace(map.tile.tensor(), term).second;
  }

  bool add(const tile::Dot& dot) {
    if (dot.scale) return false;
    for (const tile::Statement& statement : guest_.after) {
      if (sources_of(statement).back() == dot.tile)
        host_.sweep.emplace_back(tile::RowSum{turned(target_of(statement)), turned(dot.left), turned(dot.right)});
    }
    return true;
  }

  tile::Kernel& host_;
  const tile::Kernel& guest_;
  TileSource new_tiles_;
  ir::NodeMap<ir::Definition, tile::Tile> tiles_;  ///< The host's for each of the guest's.
};

bool has_plain_sums(const tile::Kernel& kernel) {
  const std::vector<tile::Dot> dots = dots_of(kernel);
  const auto is_plain = [](const tile::Dot& dot) { return !dot.scale && dot.factors == dot.tile.dtype(); };
  const Footprint held(kernel);
  return held.sums > 0 && held.factors > 0 && held.totals == 0 && std::ranges::all_of(dots, is_plain);
}

}  // namespace

std::optional<Crosswise> join_crosswise(const tile::Kernel& host, tile::Kernel guest, const MergeRules& rules,
                                        const Target& target, int& next_position) {
  const tile::Extents& extents = host.extents;
  if (guest.extents != tile::Extents{extents.batch, extents.columns, extents.rows} || !has_plain_sums(host) ||
      !has_plain_sums(guest))
    return std::nullopt;
  const std::optional<Tiling> tiling = choose_tiling(host, target);
  if (!tiling || tiling->instruction != Tiling::Instruction::vector_fma) return std::nullopt;

  const Footprint held(host);
  const auto terms = static_cast<double>(held.factors + held.sums + Footprint(guest).sums);
  const std::int64_t row_tiles = ir::ceil_div(typical(extents.rows), tiling->rows());
  std::optional<Crosswise> joined;
  for (std::int64_t parts = 1; parts <= std::min(most_row_parts, row_tiles); ++parts) {
    // A part clears its sums and has them merged, which takes about as long as a tile of rows.
    const double tiles = points_in({ir::ceil_div(extents.batch * parts, target.processors), target.processors,
                                    ir::ceil_div(row_tiles, parts)}) +
                         points_in({extents.batch, parts}) * static_cast<double>(Footprint(guest).sums) / terms;
    const double slowing =
        tiles / points_in({extents.batch, row_tiles}) * terms / static_cast<double>(held.factors + held.sums);
    const bool is_short = points_in({extents.rows / parts, extents.columns}) * terms <= most_terms_in_block;
    if (!is_short || (joined && joined->slowing <= slowing)) continue;
    joined = {host, {}, slowing};
    guest.parts = joined->kernel.row_parts = parts;
  }
  if (!joined) return std::nullopt;
  joined->merged = store_parts(guest, rules, next_position);
  return GuestWriter(joined->kernel, guest).run() ? joined : std::nullopt;
}

}  // namespace tensorc::compiler
