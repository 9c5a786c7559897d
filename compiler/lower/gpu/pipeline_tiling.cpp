#include "compiler/lower/gpu/pipeline_tiling.hpp"

#include <algorithm>
#include <array>

#include "compiler/cost/product_tiles.hpp"
#include "compiler/lower/gpu/pipeline.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

struct PipelineShape {
  int consumers;
  int columns;
  double
      time;  ///< For each point, against the best. More consumers hide each other's waits, and short steps have more.
};

constexpr std::array<PipelineShape, 6> pipeline_shapes{
    {{3, 128, 1}, {4, 64, 1.05}, {2, 128, 1.1}, {3, 64, 1.15}, {2, 64, 1.3}, {2, 32, 1.7}}};
constexpr int pipeline_grain = 16;

/// What a pipeline keeps in shared memory and in registers.
struct PipelineNeeds {
  explicit PipelineNeeds(const ir::tile::Kernel& kernel) {
    ir::NodeSet<ir::Scalar> lefts;
    ir::NodeSet<ir::Scalar> rights[2];
    for (const ir::tile::Dot& dot : dots_of(kernel)) {
      const std::int64_t bytes = ir::round_up(dot.width(), pipeline_grain) * size_of(dot.factors);
      if (lefts.insert(dot.left).second)
        (dot.sums_columns() ? left_tiles : row_bytes) += dot.sums_columns() ? 1 : bytes;
      if (rights[dot.sums_columns() ? 1 : 0].insert(dot.right).second) column_bytes += bytes;
    }
    for (const ir::Scalar& load : swept_loads(kernel))
      (load.uses(ir::tile::row) ? loaded_point_bytes : loaded_column_bytes) += size_of(load.dtype());
  }

  std::int64_t row_bytes = 0;
  std::int64_t column_bytes = 0;
  std::int64_t loaded_point_bytes = 0;
  std::int64_t loaded_column_bytes = 0;
  std::int64_t left_tiles = 0;  ///< Of the dots over the columns.
};

/// Whether nothing else in the sweep touches a dot's sums, which a pipeline completes only in the next step.
bool is_left_alone(const ir::tile::Dot& dot, const ir::tile::Kernel& kernel) {
  return std::ranges::count_if(kernel.sweep, [&](const ir::tile::Statement& statement) {
           return target_of(statement) == dot.tile || ir::reads(sources_of(statement).back(), dot.tile.tensor());
         }) == 1;
}

/// Two stages are enough for the columns. After that, room for the next rows gains more than further stages do.
std::optional<Tiling> fitted_pipeline(const PipelineShape& shape, const PipelineNeeds& needs, bool stages_reads,
                                      const Target& target) {
  constexpr std::int64_t most_stages = 4;
  Tiling tiling{Tiling::Instruction::group_mma, group_layout(shape.consumers), shape.columns, pipeline_grain,
                Tiling::Left::shared};
  const std::int64_t rows = needs.row_bytes * tiling.rows();
  const std::int64_t loaded = needs.loaded_column_bytes + needs.loaded_point_bytes * tiling.rows();
  const std::int64_t stage = (needs.column_bytes + (stages_reads ? loaded : 0)) * shape.columns;
  const std::int64_t room = target.pipeline_bytes - pipeline_overhead_bytes * (stages_reads && loaded > 0 ? 2 : 1);
  if (rows + 2 * stage > room) return std::nullopt;
  tiling.stages_reads = stages_reads;
  tiling.left_stages = 2 * (rows + stage) <= room ? 2 : 1;
  tiling.stages = static_cast<int>(std::min((room - tiling.left_stages * rows) / stage, most_stages));
  return tiling;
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
  const ir::tile::Extents& extents = kernel.extents;
  const std::int64_t parts = ir::ceil_div(extents.columns, 8 * side);
  if (extents.rows <= side / 2 || 2 * extents.batch * ir::ceil_div(extents.rows, side) * parts < target.processors)
    return std::nullopt;

  const PipelineNeeds needs(kernel);
  // A right factor that is computed gets packed, but the producer has to compute a left one.
  const bool takes_only_boxes = target.has_tensor_maps && std::ranges::all_of(dots, [](const ir::tile::Dot& dot) {
                                  return dot.sums_columns() || unwidened(dot.left).op() == ir::Op::load;
                                });
  // A tile at the edge of a triangle or a band is half empty.
  const auto edges =
      static_cast<double>(std::ranges::count_if(kernel.tiles.literals, [](const ir::tile::Literal& literal) {
        return literal.condition.uses(ir::tile::row) && literal.condition.uses(ir::tile::column);
      }));
  std::optional<Tiling> best;
  double least = 0;
  for (const PipelineShape& shape : pipeline_shapes) {
    constexpr int other_registers = 28;
    constexpr double time_without_staging = 1.5;
    constexpr double time_of_wide_lefts = 1.2;  // Short steps read them from shared memory more often.
    const std::int64_t registers =
        (held.sums + held.products * shape.columns) / 2 + needs.left_tiles * shape.columns / 4;
    std::optional<Tiling> tiling = fitted_pipeline(shape, needs, true, target);
    if (!tiling) tiling = fitted_pipeline(shape, needs, false, target);
    if (!tiling || registers + other_registers > consumer_registers(shape.consumers, takes_only_boxes)) continue;
    // Blocks that are alike go in waves. Too few of them share out the columns.
    const std::int64_t blocks = extents.batch * ir::ceil_div(extents.rows, tiling->rows());
    const double places =
        blocks < target.processors
            ? std::max(static_cast<double>(blocks), static_cast<double>(target.processors) / static_cast<double>(parts))
            : static_cast<double>(edges > 0 ? blocks : ir::round_up(blocks, target.processors));
    const double swept =
        edges > 1 ? 4 * side : static_cast<double>(ir::round_up(extents.columns, shape.columns)) / (1 + edges);
    const double time = places * tiling->rows() * (swept + edges * tiling->rows() / 2) * shape.time *
                        (shape.columns < side && held.factors >= side ? time_of_wide_lefts : 1) *
                        (tiling->stages_reads ? 1 : time_without_staging);
    if (!best || time < least) std::tie(best, least) = std::pair(tiling, time);
  }
  return best;
}

}  // namespace tensorc::compiler
