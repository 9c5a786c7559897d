// Tile kernels on a GPU: tiles lie in registers, and the factors of dots pass through shared memory.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/lower/gpu/pieces.hpp"
#include "compiler/lower/gpu/pipeline_tiling.hpp"
#include "compiler/lower/gpu/slices.hpp"
#include "compiler/lower/gpu/staging.hpp"
#include "compiler/lower/gpu/sweeping_pipeline.hpp"
#include "compiler/lower/gpu/tiling.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/loop/kernel.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::loop::subgroup_size;
using ir::tile::Dot;
using ir::tile::Kernel;
using Instruction = Tiling::Instruction;
using enum ir::tile::Digit::Source;

/// Each subgroup has bands of 16 rows, and takes its turn at 32 columns with those beside it, if there are any.
ir::tile::Layout mma_layout(int subgroups_down, int bands, int subgroups_across) {
  return {.rows = {{{thread, subgroups_down, subgroup_size}, {own, 2 * bands}, {thread, 8, 4}}},
          .across = {{{own, 1},
                      {thread, subgroups_across, subgroups_down * subgroup_size},
                      {own, subgroups_across > 1 ? 4 : 1},
                      {thread, 4},
                      {lane, 2}}}};
}

/// Each thread has runs of rows and of columns, as long as one load gives. Neighbours share their columns and the next
/// pair their rows, so that shared memory serves two threads with each read.
ir::tile::Layout thread_layout(const ProductTile& tile, int run) {
  const int down = tile.rows / tile.rows_each;
  const int across = tile.columns / tile.columns_each;
  const int rows = std::min(run, tile.rows_each);
  return {.rows = {{{own, tile.rows_each / rows}, {thread, down / 2, 2 * across}, {thread, 2}, {own, rows}}},
          .across = {{{own, 1}, {thread, across, 2}, {own, std::min(run, tile.columns_each)}}}};
}

int mma_grain(DType factors) { return ir::is_half(factors) ? 16 : 8; }

/// The type of all factors, if the kernel can go to the tensor cores.
std::optional<DType> tensor_core_type(const Kernel& kernel, const Target& target) {
  const std::vector<Dot> dots = dots_of(kernel);
  const DType computed = Footprint(kernel).computed;
  const bool suits = !dots.empty() && std::ranges::all_of(dots, [&](const Dot& dot) {
    return dot.tile.dtype() == computed && has_tensor_cores_for(dot.factors, target);
  });
  return suits ? std::optional(dots.front().factors) : std::nullopt;
}

/// The share of the registers that a thread's tiles take, after addresses and values in passing. Past 1 some spill.
double register_share(const Footprint& held, const Tiling& tiling, const Target& target) {
  constexpr int other_registers = 30;
  constexpr int usual_totals = 8;
  const ir::tile::Layout& layout = tiling.layout;
  const bool are_halves = tiling.instruction == Instruction::mma && held.computed == DType::f32;
  const std::int64_t factors = tiling.left != Tiling::Left::held ? 0 : are_halves ? held.factors / 2 : held.factors;
  const std::int64_t totals = std::max<std::int64_t>(held.totals - usual_totals, 0) * layout.across.span(thread);
  const std::int64_t in_row =
      (factors + held.sums + totals + held.products * tiling.columns) * held.element_bytes() / 4;
  return static_cast<double>(layout.rows.span(own) * in_row) /
         static_cast<double>(layout.across.span(thread) * (target.vector_registers - other_registers));
}

bool fits_shared_memory(const Kernel& kernel, const Tiling& tiling, const Target& target) {
  std::int64_t bytes = 0;
  for (const Dot& dot : dots_of(kernel)) {
    const int lines = tiling.columns + (tiling.left == Tiling::Left::shared && !dot.sums_columns() ? tiling.rows() : 0);
    bytes += lines * tiling.padded(dot.width()) * size_of(staged_type(dot, tiling));
  }
  return bytes <= target.local_bytes;
}

/// Whether blocks of so many rows would leave processors idle, even if they shared out the columns.
bool is_too_coarse(const Kernel& kernel, const Tiling& tiling, const Target& target) {
  constexpr std::int64_t columns_for_a_part = 2048;
  const ir::tile::Extents& extents = kernel.extents;
  const std::int64_t blocks = typical(extents.batch * ir::ceil_div(extents.rows, tiling.rows()) *
                                      ir::ceil_div(extents.columns, columns_for_a_part));
  return blocks * tiling.layout.threads() < target.rates.tiles.threads_to_fill * target.processors;
}

std::optional<Tiling> whole_width_by_fma(const Kernel& kernel, const Footprint& held, const Target& target) {
  // More rows share each element that a thread loads. A step is written out in full, so it has to be short.
  constexpr int columns = 8;
  constexpr double most_for_one_row = 3;
  for (const int rows : {4, 2, 1}) {
    const int subgroups = covering(kernel.extents.rows, subgroup_size * rows, 2);
    const int threads = std::min(target.most_threads, subgroup_size * subgroups);
    Tiling tiling{Instruction::thread_fma,
                  {.rows = {{{own, rows}, {thread, threads}}}, .across = {{{own, 1}}}},
                  columns,
                  thread_grain};
    if (register_share(held, tiling, target) <= (rows == 1 ? most_for_one_row : 1) &&
        fits_shared_memory(kernel, tiling, target) && (rows == 1 || !is_too_coarse(kernel, tiling, target)))
      return tiling;
  }
  return std::nullopt;
}

std::optional<Tiling> whole_width_by_mma(const Kernel& kernel, const Footprint& held, DType factors,
                                         const Target& target) {
  // Each matrix that a subgroup loads serves all its bands of 16 rows, so two are better than long steps.
  for (const auto& [bands, columns] : {std::pair{2, 64}, {2, 32}, {1, 64}, {1, 32}, {1, 16}}) {
    const int subgroups = covering(kernel.extents.rows, 16 * bands, 4);
    for (const Tiling::Left left : {Tiling::Left::held, Tiling::Left::shared}) {
      Tiling tiling{Instruction::mma, mma_layout(subgroups, bands, 1), columns, mma_grain(factors), left};
      if (register_share(held, tiling, target) <= 1 && fits_shared_memory(kernel, tiling, target) &&
          (bands == 1 || (likely(kernel.extents.rows > 16) && !is_too_coarse(kernel, tiling, target))))
        return tiling;
    }
  }
  return std::nullopt;
}

/// A shorter sum of f32 has less error than its pieces would.
constexpr std::int64_t shortest_in_pieces = 128;

ProductNeeds needs_of(const Kernel& kernel, const Target& target) {
  const Footprint held(kernel);
  ir::NodeSet<ir::Scalar> lefts;
  for (const Dot& dot : dots_of(kernel)) {
    if (!dot.sums_columns()) lefts.insert(dot.left);
  }
  const std::vector<Dot> dots = dots_of(kernel);
  const bool is_one_loop = std::ranges::all_of(dots, [&](const Dot& dot) {
    return !dot.sums_columns() && (dots.size() == 1 || share_slices(dot, dots.front()));
  });
  using Unit = ProductTile::Unit;
  using enum ProductNeeds::Rows;
  return {carries_values(kernel) && !kernel.sweeps_items() ? in_subgroup : anywhere,
          static_cast<int>(held.products),
          static_cast<int>(held.matrices),
          static_cast<int>(lefts.size()),
          held.sums,
          !tensor_core_type(kernel, target) ? Unit::thread
          : is_one_loop                     ? Unit::group
                                            : Unit::subgroup,
          is_one_loop && std::ranges::all_of(dots, [](const Dot& dot) {
            return dot.factors == DType::f32 && dot.width() >= shortest_in_pieces;
          })};
}

/// The type by which a kernel's dots are costed.
DType factors_of(const Kernel& kernel, const Target& target) {
  return tensor_core_type(kernel, target).value_or(Footprint(kernel).computed);
}

/// Fits the size and the needs of a plain product to what its masks save and cost.
void heed_masks(const Kernel& kernel, GemmSize& size, ProductNeeds& needs) {
  const Dot dot = dots_of(kernel).front();
  const Sizes domain = kernel.extents.domain(dot.width());
  ir::Scalar counts = visited_by(kernel);
  for (const MaskedOperand& factor : {MaskedOperand(dot.left), MaskedOperand(dot.right)}) {
    counts = conjoin(counts, all_hold(factor.bounds));
    if (!factor.masks.empty() && factor.is_bounded() && factor.value.op() == ir::Op::load) ++needs.masked_factors;
  }
  const ir::Zone zone = zone_of(counts, domain);
  if (zone.is_whole() || zone.empty()) return;
  // The longest sum of any one row or column.
  const auto across = [&](int variable) { return typical(zone.difference(ir::tile::inner, variable).size()); };
  size.k = std::min({typical(zone.range(ir::tile::inner).size()), across(ir::tile::row), across(ir::tile::column)});
  needs.share = std::min(1.0, zone.volume() / points_in(kernel.extents.domain(size.k)));
}

std::optional<Tiling> in_slices(const Kernel& kernel, const Footprint& held, const Target& target) {
  if (held.factors == 0) return std::nullopt;
  const ir::tile::Extents& extents = kernel.extents;
  GemmSize size{extents.rows, extents.columns, held.factors / held.products, estimate(extents.batch)};
  ProductNeeds needs = needs_of(kernel, target);
  if (!carries_values(kernel)) heed_masks(kernel, size, needs);
  const DType factors = factors_of(kernel, target);
  const std::optional<TimedProductTile> best = fastest_product_tile(size, factors, needs, target);
  if (!best) return std::nullopt;
  Tiling tiling = sliced_tiling(best->tile, factors);
  // The threads across a row share out its sums too.
  const ir::tile::AxisLayout& across = tiling.layout.across;
  if (held.sums > 0 && !tiling.on_tensor_cores()) tiling.grain = std::lcm(tiling.grain, across.span());
  return tiling;
}

double term_seconds(const Kernel& kernel, const Tiling& tiling, const Target& target) {
  const ir::tile::Layout& layout = tiling.layout;
  const Footprint held(kernel);
  if (!tiling.on_tensor_cores() && tiling.left != Tiling::Left::sliced)
    return CostModel(target, {}).computing(2, held.computed) * std::max(1.0, register_share(held, tiling, target));
  using Unit = ProductTile::Unit;
  const Unit unit = tiling.instruction == Instruction::group_mma ? Unit::group
                    : tiling.on_tensor_cores()                   ? Unit::subgroup
                                                                 : Unit::thread;
  ProductTile tile{unit, tiling.rows(), tiling.columns, 0, 0};
  tile.in_pieces = tiling.in_pieces;
  const int threads_across = tiling.on_tensor_cores() ? 4 : 1;
  tile.rows_each = layout.rows.span(own) * tile.threads_each() / threads_across;
  tile.columns_each = tiling.columns / (layout.across.span(thread) / threads_across);
  ProductNeeds needs = needs_of(kernel, target);
  if (tiling.left == Tiling::Left::held) needs.left_factors = 0;
  if (unit != Unit::group || tiling.left == Tiling::Left::sliced)
    return seconds_per_term(tile, factors_of(kernel, target), needs, target);
  // The producer keeps ahead of a pipeline of whole widths, so only its short steps slow it.
  constexpr double columns_lost_in_step = 12;
  constexpr int usual_side = 128;
  const double slowing = (1 + columns_lost_in_step / tiling.columns) / (1 + columns_lost_in_step / usual_side);
  tile.rows = tile.columns = tile.columns_each = usual_side;
  needs.left_factors = 0;
  return slowing * seconds_per_term(tile, factors_of(kernel, target), needs, target);
}

/// A pipeline of slices waits for the cache if the rows of its factors start inside a sector.
double time_for_alignment(const Kernel& kernel, const Tiling& tiling) {
  constexpr int sector_bytes = 32;
  constexpr double time_across_sectors = 1.7;
  if (tiling.instruction != Instruction::group_mma || tiling.left != Tiling::Left::sliced || tiling.in_pieces) return 1;
  const Dot dot = dots_of(kernel).front();
  // Rows that are aligned still less get packed.
  return dot.width() * size_of(dot.factors) % sector_bytes == piece_bytes ? time_across_sectors : 1;
}

/// Whether a factor is worth a copy for its form alone, whatever its strides. A pipeline masks only the slices at an
/// edge.
bool is_computed(const ir::Scalar& factor, const Tiling& tiling) {
  const MaskedOperand masked(factor);
  const bool skips_masks = tiling.instruction == Instruction::group_mma && masked.is_bounded();
  return masked.value.op() != ir::Op::load || (!masked.masks.empty() && !skips_masks);
}

/// Whether several blocks or steps read the same part of a dot's factor.
bool is_reread(const Dot& dot, int variable, const Tiling& tiling, const ir::tile::Extents& extents) {
  if (variable == ir::tile::column) return likely(extents.rows > tiling.rows());
  const bool comes_again = tiling.left == Tiling::Left::sliced || tiling.left == Tiling::Left::stepwise;
  return !dot.sums_columns() && comes_again && likely(extents.columns > tiling.columns);
}

/// Whether a factor is a window that slides from item to item, so that a copy would hold each element many times.
bool slides(const ir::Scalar& factor, std::int64_t width, const ir::tile::Extents& extents) {
  constexpr double most_growth = 4;
  const ir::Scalar read = MaskedOperand(factor).value;
  if (read.op() != ir::Op::load || !read.uses(ir::tile::batch)) return false;
  Sizes domain = extents.domain(width);
  const double most = most_growth * points_in(read.tensor().shape());
  if (points_in(domain, read.variables()) <= most) return false;
  domain[ir::tile::batch] = distinct_items(factor, extents).count;
  return points_in(domain, read.variables()) > most;
}

double packing_seconds(const Kernel& kernel, const Tiling& tiling, const CostModel& cost) {
  const ir::tile::Extents& extents = kernel.extents;
  ir::NodeSet<ir::Scalar> seen;
  double seconds = 0;
  for (const Dot& dot : dots_of(kernel)) {
    for (const auto& [factor, variable] : {std::pair(dot.left, ir::tile::row), {dot.right, ir::tile::column}}) {
      if (!(tiling.in_pieces || (is_reread(dot, variable, tiling, extents) && is_computed(factor, tiling) &&
                                 !slides(factor, dot.width(), extents))) ||
          !seen.insert(factor).second)
        continue;
      const Sizes domain = extents.domain(dot.width());
      const int bytes = tiling.in_pieces ? pieces_of_f32 * size_of(DType::bf16) : size_of(staged_type(dot, tiling));
      seconds += cost.kernel(0, bytes_read(factor, domain) + bytes * points_in(domain, factor.variables()), DType::f32);
    }
  }
  return seconds;
}

/// Whether whole pieces of a factor can go to shared memory as they lie, along its width or along `variable`.
bool lies_in_pieces(const ir::Scalar& factor, int variable, DType staged, const Sizes& domain, const Layouts& layouts) {
  if (factor.op() != ir::Op::load || (factor.dtype() != staged && ir::compute_type(factor.dtype()) != staged))
    return false;
  const ir::Index offset = layouts.offset_of(factor);
  const int elements = piece_bytes / size_of(staged);
  const auto runs_along = [&](int axis) {
    return offset.coefficient(axis) == 1 && offset.is_linear_in(axis) && domain[axis] % elements == 0 &&
           offset.substitute(axis, 0).common_factor() % elements == 0;
  };
  return layouts.of(factor.tensor()).alignment() % piece_bytes == 0 &&
         (runs_along(ir::tile::inner) || runs_along(variable));
}

/// Whether the copy engine can take a load in lines along `variable`.
bool lies_in_boxes(const ir::Scalar& load, int variable, const Layouts& layouts) {
  const ir::Index offset = layouts.offset_of(load);
  return layouts.of(load.tensor()).alignment() % piece_bytes == 0 && offset.coefficient(variable) == 1 &&
         offset.is_linear_in(variable) &&
         offset.substitute(variable, 0).common_factor() * size_of(load.dtype()) % piece_bytes == 0;
}

class GpuTileBackend final : public TileBackend {
 public:
  std::optional<Tiling> choose_tiling(const Kernel& kernel, const Target& target) const override {
    const Footprint held(kernel);
    const std::optional<DType> factors = tensor_core_type(kernel, target);
    std::optional<Tiling> whole = factors ? whole_width_pipeline(kernel, held, target) : std::nullopt;
    if (kernel.sweeps_items()) return whole ? whole : in_slices(kernel, held, target);
    if (!whole)
      whole = factors ? whole_width_by_mma(kernel, held, *factors, target) : whole_width_by_fma(kernel, held, target);
    // Narrow sums of FMAs gain nothing from slices.
    if (whole && !factors && held.sums > 0 && whole->layout.rows.span(own) > 1) return whole;
    std::optional<Tiling> sliced = in_slices(kernel, held, target);
    // Only slices skip the terms that a mask leaves out.
    const auto masks_terms = [](const Dot& dot) {
      const auto uses_inner = [](const ir::Scalar& mask) { return mask.uses(ir::tile::inner); };
      return !dot.sums_columns() && (std::ranges::any_of(MaskedOperand(dot.left).masks, uses_inner) ||
                                     std::ranges::any_of(MaskedOperand(dot.right).masks, uses_inner));
    };
    if (sliced && !carries_values(kernel) && std::ranges::any_of(dots_of(kernel), masks_terms)) return sliced;
    if (!whole || !sliced) return whole ? whole : sliced;
    // Slices load the left factors anew in each step, and fill their pipeline anew.
    const double terms = static_cast<double>(held.factors + held.sums);
    const double in_slices = terms + static_cast<double>(held.products * sliced->depth * 2);
    return in_slices * term_seconds(kernel, *sliced, target) < terms * term_seconds(kernel, *whole, target) ? sliced
                                                                                                            : whole;
  }

  double seconds_per_term(const Kernel& kernel, const Tiling& tiling, const CostModel& cost) const override {
    const Footprint held(kernel);
    const double terms = points_in(kernel.extents.domain(std::max<std::int64_t>(held.factors + held.sums, 1)));
    return term_seconds(kernel, tiling, cost.target()) * time_for_alignment(kernel, tiling) +
           packing_seconds(kernel, tiling, cost) / terms;
  }

  // Any value can be staged, but a factor that many blocks or steps read is better computed once.
  Dot with_packed_factors(Dot dot, const Tiling& tiling, const ir::tile::Extents& extents,
                          const Layouts& layouts) const override {
    if (tiling.in_pieces) return with_pieces(dot, extents, layouts);
    const DType staged = staged_type(dot, tiling);
    const std::int64_t width = dot.width();
    const auto packed = [&](const ir::Scalar& factor, int variable) {
      const MaskedOperand parts(factor);
      if (!is_reread(dot, variable, tiling, extents) || slides(factor, width, extents) ||
          (!is_computed(factor, tiling) &&
           lies_in_pieces(parts.value, variable, staged, extents.domain(width), layouts)))
        return factor;
      dot.bounds.insert(dot.bounds.end(), parts.bounds.begin(), parts.bounds.end());
      return packed_factor(factor, variable, width, staged, piece_bytes / size_of(staged), extents);
    };
    dot.right = packed(dot.right, ir::tile::column);
    dot.left = ir::cast(packed(dot.left, ir::tile::row), dot.left.dtype());
    return dot;
  }

  // A pipeline's consumers get more registers if the copy engine can bring in all that they read.
  ir::Scalar packed_value(const ir::Scalar& value, const Tiling& tiling, const ir::tile::Extents& extents,
                          const Layouts& layouts) const override {
    constexpr double most_operations = 2;
    const int variable = value.uses(ir::tile::column) ? ir::tile::column : ir::tile::row;
    const ir::Scalar read = unwidened(value);
    const bool is_cheap = read.op() == ir::Op::load
                              ? !tiling.stages_reads || lies_in_boxes(read, variable, layouts)
                              : operations_of(read) <= most_operations && tensors_in(read).size() == 1;
    if (is_cheap || !is_worth_a_copy(read, tiling, extents)) return value;
    return ir::cast(packed_along(read, variable, piece_bytes / size_of(read.dtype()), extents), value.dtype());
  }

  std::unique_ptr<Dots> dots_for(TileBlock& block) const override {
    const Tiling& tiling = block.tiling();
    if (tiling.instruction != Instruction::group_mma) return staged_dots(block);
    if (tiling.left == Tiling::Left::sliced) return sliced_pipeline(block);
    return tiling.overlaps ? overlapping_pipeline(block) : alternating_pipeline(block);
  }
};

}  // namespace

Tiling sliced_tiling(const ProductTile& tile, DType factors) {
  const int down = tile.rows / tile.rows_each;
  Tiling tiling{
      Instruction::thread_fma, {},         tile.columns, tile.on_tensor_cores() ? mma_grain(factors) : thread_grain,
      Tiling::Left::sliced,    tile.depth, tile.stages};
  tiling.in_pieces = tile.in_pieces;
  if (tile.unit == ProductTile::Unit::group) {
    std::tie(tiling.instruction, tiling.layout) = std::pair(Instruction::group_mma, group_layout(down));
  } else if (tile.unit == ProductTile::Unit::subgroup) {
    std::tie(tiling.instruction, tiling.layout) =
        std::pair(Instruction::mma, mma_layout(down, tile.rows_each / 16, tile.columns / tile.columns_each));
  } else {
    tiling.layout = thread_layout(tile, piece_bytes / size_of(ir::compute_type(factors)));
  }
  return tiling;
}

DType staged_type(const Dot& dot, const Tiling& tiling) {
  return tiling.on_tensor_cores() ? dot.factors : ir::compute_type(dot.factors);
}

const TileBackend& gpu_backend() {
  static const GpuTileBackend backend;
  return backend;
}

}  // namespace tensorc::compiler
