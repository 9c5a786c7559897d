#include "compiler/lower/gpu/pipeline_tiling.hpp"

#include <algorithm>
#include <array>

#include "compiler/cost/product_tiles.hpp"
#include "compiler/lower/gpu/sweeping_pipeline.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

struct PipelineShape {
  int consumers;
  int columns;
  /// For each point, against the best. More consumers hide each other's waits, and short steps have more.
  double time;
};

constexpr std::array<PipelineShape, 7> pipeline_shapes{
    {{3, 128, 1}, {3, 96, 1.04}, {4, 64, 1.05}, {2, 128, 1.1}, {3, 64, 1.15}, {2, 64, 1.3}, {2, 32, 1.7}}};
constexpr int pipeline_grain = 16;

/// What a pipeline keeps in shared memory and in registers.
struct PipelineNeeds {
  explicit PipelineNeeds(const ir::tile::Kernel& kernel) : sweeps_items(kernel.sweeps_items()) {
    const std::vector<ir::tile::Dot> dots = dots_of(kernel);
    rescales = std::ranges::any_of(dots, [](const ir::tile::Dot& dot) { return dot.scale.has_value(); });
    ir::NodeSet<ir::Scalar> lefts;
    ir::NodeSet<ir::Scalar> rights[2];
    for (const ir::tile::Dot& dot : dots) {
      const std::int64_t bytes = ir::round_up(dot.width(), pipeline_grain) * size_of(dot.factors);
      if (lefts.insert(dot.left).second)
        (dot.sums_columns() ? left_tiles : row_bytes) += dot.sums_columns() ? 1 : bytes;
      if (!rights[dot.sums_columns() ? 1 : 0].insert(dot.right).second) continue;
      const bool is_shared = !rescales && dot.sums_columns() && rights[0].contains(dot.right);
      column_bytes += is_shared ? -bytes : bytes;
      shared_bytes += is_shared ? bytes : 0;
    }
    for (const ir::Scalar& load : swept_loads(kernel)) {
      (!load.uses(ir::tile::column) ? loaded_row_bytes
       : load.uses(ir::tile::row)   ? loaded_point_bytes
                                    : loaded_column_bytes) += size_of(load.dtype());
    }
  }

  bool sweeps_items;
  bool rescales;
  std::int64_t row_bytes = 0;
  std::int64_t column_bytes = 0;
  std::int64_t shared_bytes = 0;  ///< For each column, of the factors that both kinds of dot read.
  std::int64_t loaded_point_bytes = 0;
  std::int64_t loaded_row_bytes = 0;
  std::int64_t loaded_column_bytes = 0;
  std::int64_t left_tiles = 0;  ///< Of the dots over the columns.
};

bool is_load_of_matrix(const ir::Scalar& node) {
  return ir::is_read(node) && node.uses(ir::tile::row) && node.uses(ir::tile::column);
}

/// Whether nothing else in the sweep touches a dot's sums, which a pipeline completes only in the next step.
bool is_left_alone(const ir::tile::Dot& dot, const ir::tile::Kernel& kernel) {
  return std::ranges::count_if(kernel.sweep, [&](const ir::tile::Statement& statement) {
           return target_of(statement) == dot.tile || ir::reads(sources_of(statement).back(), dot.tile.tensor());
         }) == 1;
}

/// How the consumers of a shape use their registers, unless those are too few.
std::optional<Tiling> fitted_to_registers(const PipelineShape& shape, const PipelineNeeds& needs, const Footprint& held,
                                          bool takes_only_boxes) {
  constexpr int other_registers = 28;
  const std::int64_t spare = consumer_registers(shape.consumers, takes_only_boxes) - other_registers -
                             (held.sums + (held.products + held.matrices) * shape.columns) / 2;
  const std::int64_t left_words = needs.left_tiles * shape.columns / 4;
  const std::int64_t held_words = needs.row_bytes / 8;
  // The last dot over `inner` can take the registers of up to two left tiles, once those have been summed.
  const bool can_stagger = held.products > 1 && !needs.rescales;
  const std::int64_t needed = can_stagger ? std::max<std::int64_t>(left_words - shape.columns / 2, 0) : left_words;
  if (spare < needed) return std::nullopt;

  Tiling tiling{Tiling::Instruction::group_mma, group_layout(shape.consumers), shape.columns, pipeline_grain};
  // With so few terms at a point, the maps take longer than the products, and what would speed those only costs time.
  constexpr std::int64_t few_terms = 96;
  const bool is_bound_by_products = held.factors + held.sums > few_terms;
  constexpr std::int64_t registers_to_spare = 16;
  const bool holds_left = is_bound_by_products && held_words > 0 && spare >= needed + held_words + registers_to_spare &&
                          shape.consumers == 2;
  tiling.left = needs.sweeps_items ? Tiling::Left::stepwise : holds_left ? Tiling::Left::held : Tiling::Left::shared;
  tiling.joins_products = spare >= left_words + (tiling.left == Tiling::Left::held ? held_words : 0);
  // Four consumers, or maps that load matrices, leave the tensor cores time enough without an overlap.
  tiling.overlaps = needs.rescales && held.factors > 0 && shape.consumers < 4 && needs.loaded_point_bytes == 0;
  tiling.takes_turns = held.factors > 0 && (is_bound_by_products || shape.consumers == 2);
  return tiling;
}

/// Two stages are enough for a factor that one kind of dot reads, and three for one that both do. After that, room for
/// the next rows gains more than further stages do. Returns false if not even two of each fit.
bool fit_stages(Tiling& tiling, const PipelineNeeds& needs, bool stages_reads, const Target& target) {
  constexpr int most_stages = 4;
  const std::int64_t rows = needs.row_bytes * tiling.rows();
  const std::int64_t loaded = (needs.loaded_column_bytes + needs.loaded_point_bytes * tiling.rows()) * tiling.columns +
                              needs.loaded_row_bytes * tiling.rows();
  const std::int64_t stage = needs.column_bytes * tiling.columns + (stages_reads ? loaded : 0);
  const auto fits = [&] {
    return (needs.sweeps_items ? tiling.stages : tiling.left_stages) * rows + tiling.stages * stage +
               tiling.shared_stages * needs.shared_bytes * tiling.columns <=
           target.pipeline_bytes - pipeline_overhead_bytes;
  };
  const auto raise = [&](int& stages, int most) {
    while (stages > 0 && stages <= most && fits()) ++stages;
    stages = std::max(stages - 1, 0);
  };
  tiling.stages_reads = stages_reads;
  tiling.stages = 2;
  tiling.shared_stages = needs.shared_bytes > 0 ? 2 : 0;
  if (!fits()) return false;
  raise(tiling.shared_stages, 3);
  if (tiling.left == Tiling::Left::shared) raise(tiling.left_stages, 2);
  raise(tiling.shared_stages, most_stages);
  raise(tiling.stages, most_stages);
  return true;
}

}  // namespace

ir::tile::Layout group_layout(int groups) {
  using enum ir::tile::Digit::Source;
  return {.rows = {{{thread, groups, ir::loop::group_size},

                    {thread, 4, ir::loop::subgroup_size},
                    {own, 2},
                    {thread, 8, 4}}},
          .across = {{{own, 1}, {thread, 4}, {lane, 2}}}};
}

std::optional<Tiling> whole_width_pipeline(const ir::tile::Kernel& kernel, const Footprint& held,
                                           const Target& target) {
  constexpr std::int64_t widest_product = 256;
  const std::vector<ir::tile::Dot> dots = dots_of(kernel);
  const auto suits = [&](const ir::tile::Dot& dot) {
    return ir::is_half(dot.factors) && dot.factors == dots.front().factors &&
           (!dot.sums_columns() || (dot.width() <= widest_product && is_left_alone(dot, kernel)));
  };
  if (target.pipeline_bytes == 0 || !std::ranges::all_of(dots, suits)) return std::nullopt;
  // A block has a processor to itself, so there must be enough of them, with a few steps each.
  constexpr std::int64_t side = 128;
  const std::int64_t rows = typical(kernel.extents.rows);
  const std::int64_t parts = ir::ceil_div(typical(kernel.extents.columns), 8 * side);
  if (rows <= side / 2 || 2 * typical(kernel.extents.batch) * ir::ceil_div(rows, side) * parts < target.processors)
    return std::nullopt;

  const ir::tile::Extents extents{typical(kernel.extents.batch), rows, typical(kernel.extents.columns)};
  const PipelineNeeds needs(kernel);
  // A right factor that is computed gets packed, but the producer has to compute a left one.
  const bool takes_only_boxes = target.has_tensor_maps && std::ranges::all_of(dots, [](const ir::tile::Dot& dot) {
                                  return dot.sums_columns() || unwidened(dot.left).op() == ir::Op::load;
                                });
  // A tile at the edge of a triangle or a band is half empty.
  const auto edges =
      static_cast<double>(std::ranges::count_if(kernel.tiles.literals, [](const ir::tile::Literal& literal) {
        return literal.condition.uses(ir::tile::row) && literal.condition.uses(ir::tile::column) &&
               std::ranges::none_of(ir::nodes_of(literal.condition), is_load_of_matrix);
      }));
  std::optional<Tiling> best;
  double least = 0;
  for (const PipelineShape& shape : pipeline_shapes) {
    constexpr double time_without_staging = 1.5;
    constexpr double time_of_wide_lefts = 1.2;  // Short steps read them from shared memory more often.
    std::optional<Tiling> tiling = fitted_to_registers(shape, needs, held, takes_only_boxes);
    if (!tiling || !(fit_stages(*tiling, needs, true, target) || fit_stages(*tiling, needs, false, target))) continue;
    // Blocks that are alike go in waves. Too few of them share out the columns.
    const std::int64_t blocks = extents.batch * ir::ceil_div(extents.rows, tiling->rows());
    constexpr std::int64_t most_rounds_in_order = 16;
    tiling->orders_rows = blocks > target.processors && blocks <= most_rounds_in_order * target.processors;
    const double places =
        blocks < target.processors
            ? std::max(static_cast<double>(blocks), static_cast<double>(target.processors) / static_cast<double>(parts))
            : static_cast<double>(edges > 0 ? blocks : ir::round_up(blocks, target.processors));
    const double swept = edges > 1 ? 4 * side : estimate(ir::round_up(extents.columns, shape.columns)) / (1 + edges);
    const double time =
        places * tiling->rows() * (swept + edges * tiling->rows() / 2) * shape.time *
        (shape.columns < side && held.factors >= side && tiling->left != Tiling::Left::held ? time_of_wide_lefts : 1) *
        (tiling->stages_reads ? 1 : time_without_staging);
    if (!best || time < least) std::tie(best, least) = std::pair(tiling, time);
  }
  return best;
}

}  // namespace tensorc::compiler
