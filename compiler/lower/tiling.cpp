#include "compiler/lower/tiling.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/loop/kernel.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::tile::Digit;
using ir::tile::Dot;
using Instruction = Tiling::Instruction;

/// What a block holds for each of its rows, in elements.
struct Footprint {
  std::int64_t factors = 0;  ///< Left factors that last through the sweep.
  std::int64_t sums = 0;
  std::int64_t products = 0;  ///< For each column.

  int element_bytes = 4;

  explicit Footprint(const ir::tile::Kernel& kernel) {
    for (const Dot& dot : dots_of(kernel)) {
      const std::int64_t width = dot.width();
      (dot.sums_columns() ? sums : factors) += width;
      products += dot.sums_columns() ? 0 : 1;
    }
    for (const ir::tile::Statement& statement : kernel.sweep)
      element_bytes = std::max(element_bytes, target_of(statement).dtype() == DType::f64 ? 8 : 4);
    products = std::max<std::int64_t>(products, 1);
  }
};

/// The least power of two that covers `extent` in units of `unit`, but no more than `most`.
int covering(std::int64_t extent, int unit, int most) {
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::min<std::int64_t>(ir::ceil_div(extent, unit), most))));
}

std::optional<Tiling> vector_tiling(const ir::tile::Kernel& kernel, const Footprint& held, const Target& target) {
  const int lanes = target.vector_bytes / held.element_bytes;
  // Six sums for each vector of rows leave a register for the vector itself, and one or two over.
  const int vectors = covering(kernel.extents.rows, lanes, target.vector_registers / 8);
  const int columns = 16 * covering(kernel.extents.columns, 16, 4);
  const std::int64_t for_each_row = held.factors + held.sums + std::ssize(kernel.sweep) * columns;
  if (for_each_row * vectors * target.vector_bytes > target.local_bytes) return std::nullopt;
  return Tiling{
      Instruction::vector_fma,
      {.rows = {{{Digit::Source::own, vectors}, {Digit::Source::lane, lanes}}}, .across = {{{Digit::Source::own, 1}}}},
      columns};
}

/// The registers that are left for tiles, after addresses and values in passing.
std::int64_t tile_registers(const Target& target) { return target.vector_registers - 30; }

/// The share of those that a thread's tiles take. Past 1 some of them spill.
double register_share(const Footprint& held, const Tiling& tiling, const Target& target) {
  const ir::tile::Layout& layout = tiling.layout;
  const std::int64_t factors = tiling.shares_left                       ? 0
                               : tiling.instruction == Instruction::mma ? held.factors / 2
                                                                        : held.factors;
  const std::int64_t in_row = (factors + held.sums + held.products * tiling.columns) * held.element_bytes / 4;
  return static_cast<double>(layout.rows.span(Digit::Source::own) * in_row) /
         static_cast<double>(layout.across.span(Digit::Source::thread) * tile_registers(target));
}

bool fits_shared_memory(const ir::tile::Kernel& kernel, const Tiling& tiling, const Target& target) {
  std::int64_t bytes = 0;
  for (const Dot& dot : dots_of(kernel)) {
    const int lines = tiling.columns + (tiling.shares_left && !dot.sums_columns() ? tiling.rows() : 0);
    bytes += lines * tiling.pitch(dot) * size_of(tiling.stored_type(dot));
  }
  return bytes <= target.local_bytes;
}

/// Whether blocks of so many rows would leave processors idle.
bool is_too_coarse(const ir::tile::Kernel& kernel, const Tiling& tiling, const Target& target) {
  const std::int64_t blocks = kernel.extents.batch * ir::ceil_div(kernel.extents.rows, tiling.rows());
  return blocks * tiling.layout.threads() < target.rates.tiles.threads_to_fill * target.processors;
}

std::optional<Tiling> thread_tiling(const ir::tile::Kernel& kernel, const Footprint& held, const Target& target) {
  // More rows share each element that a thread loads. A step is written out in full, so it has to be short.
  constexpr int columns = 8;
  constexpr double most_for_one_row = 3;
  for (const int rows : {4, 2, 1}) {
    const int subgroups = covering(kernel.extents.rows, ir::loop::subgroup_size * rows, 2);
    const int threads = std::min(target.most_threads, ir::loop::subgroup_size * subgroups);
    Tiling tiling{Instruction::thread_fma,
                  {.rows = {{{Digit::Source::own, rows}, {Digit::Source::thread, threads}}},
                   .across = {{{Digit::Source::own, 1}}}},
                  columns};
    if (register_share(held, tiling, target) <= (rows == 1 ? most_for_one_row : 1) &&
        fits_shared_memory(kernel, tiling, target) && (rows == 1 || !is_too_coarse(kernel, tiling, target)))
      return tiling;
  }
  return std::nullopt;
}

std::optional<Tiling> mma_tiling(const ir::tile::Kernel& kernel, const Footprint& held, const Target& target) {
  // Each matrix that a subgroup loads serves all its bands of 16 rows, so two are better than long steps.
  for (const auto& [bands, columns] : {std::pair{2, 64}, {2, 32}, {1, 64}, {1, 32}, {1, 16}}) {
    const int subgroups = covering(kernel.extents.rows, 16 * bands, 4);
    for (const bool shares_left : {false, true}) {
      Tiling tiling{Instruction::mma,
                    {.rows = {{{Digit::Source::thread, subgroups, ir::loop::subgroup_size},
                               {Digit::Source::own, 2 * bands},
                               {Digit::Source::thread, 8, 4}}},
                     .across = {{{Digit::Source::own, 1}, {Digit::Source::thread, 4}, {Digit::Source::lane, 2}}}},
                    columns,
                    shares_left};
      if (register_share(held, tiling, target) <= 1 && fits_shared_memory(kernel, tiling, target) &&
          (bands == 1 || !is_too_coarse(kernel, tiling, target)))
        return tiling;
    }
  }
  return std::nullopt;
}

/// For one point of the sweep: the terms of its dots, and the cost of the rest by `measure`.
std::pair<double, double> work_per_point(const ir::tile::Kernel& kernel, double (*measure)(const ir::Scalar&)) {
  double terms = 0;
  double others = 0;
  for (const ir::tile::Statement& statement : kernel.sweep) {
    if (const auto* dot = std::get_if<Dot>(&statement)) {
      terms += static_cast<double>(dot->width());
    } else if (const auto* fold = std::get_if<ir::tile::Fold>(&statement)) {
      others += 1 + measure(fold->value);
    } else if (target_of(statement).uses(ir::tile::column)) {
      others += measure(sources_of(statement).front());
    }
  }
  return {terms, others};
}

double seconds_per_term(const Footprint& held, const Tiling& tiling, DType computed, const CostModel& cost) {
  constexpr std::int64_t side = 4096;
  const auto in_library = [&](DType dtype) { return cost.gemm({side, side, side}, dtype) / std::pow(side, 3); };
  const TileRates& rates = cost.target().rates.tiles;
  if (tiling.instruction == Instruction::mma) return rates.mma_time * in_library(DType::bf16);
  if (tiling.instruction == Instruction::thread_fma)
    return cost.computing(2, computed) * std::max(1.0, register_share(held, tiling, cost.target()));
  const bool is_cached = held.factors * tiling.rows() * held.element_bytes <= rates.cached_bytes;
  return in_library(computed) * (is_cached ? 1 : rates.uncached_time);
}

}  // namespace

int Tiling::grain() const {
  return instruction == Instruction::mma ? 8 : instruction == Instruction::thread_fma ? 4 : 1;
}

std::int64_t Tiling::padded(std::int64_t width) const {
  return ir::round_up(width, instruction == Instruction::mma ? 16 : grain());
}

// The gap spreads the eight lines that the tensor cores load at once over all banks.
std::int64_t Tiling::pitch(const Dot& dot) const {
  return padded(dot.width()) + (instruction == Instruction::mma ? 8 : 0);
}

DType Tiling::stored_type(const Dot& dot) const {
  return instruction == Instruction::mma ? dot.factors : ir::compute_type(dot.factors);
}

std::optional<Tiling> choose_tiling(const ir::tile::Kernel& kernel, const Target& target) {
  const Footprint held(kernel);
  if (!target.is_gpu()) return vector_tiling(kernel, held, target);
  const std::vector<Dot> dots = dots_of(kernel);
  const bool are_halves = !dots.empty() && held.element_bytes == 4 &&
                          std::ranges::all_of(dots, [](const Dot& dot) { return ir::is_half(dot.factors); });
  return are_halves && target.has_tensor_cores && target.has_async_copies ? mma_tiling(kernel, held, target)
                                                                          : thread_tiling(kernel, held, target);
}

double flops_of(const ir::tile::Kernel& kernel, double points) {
  const auto [terms, others] = work_per_point(kernel, flops_of);
  return points * (2 * terms + others);
}

double seconds_for(const ir::tile::Kernel& kernel, const Tiling& tiling, double points, const CostModel& cost) {
  const Target& target = cost.target();
  const Footprint held(kernel);
  const DType computed = held.element_bytes == 8 ? DType::f64 : DType::f32;
  const auto [terms, others] = work_per_point(kernel, operations_of);
  const double term = seconds_per_term(held, tiling, computed, cost);
  const auto row_tiles = static_cast<double>(ir::ceil_div(kernel.extents.rows, tiling.rows()));
  const double padding = row_tiles * tiling.rows() / static_cast<double>(kernel.extents.rows);

  const double places =
      target.processors * static_cast<double>(target.rates.tiles.threads_to_fill) / tiling.layout.threads();
  const double idling = std::max(1.0, places / (row_tiles * static_cast<double>(kernel.extents.batch)));
  return cost.launch() + points * padding * idling * (terms * term + 0.5 * cost.computing(others, computed));
}

}  // namespace tensorc::compiler
