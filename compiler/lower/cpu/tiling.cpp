#include "compiler/lower/cpu/tiling.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "compiler/lower/cpu/microkernel.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::tile::Digit;
using ir::tile::Dot;

constexpr int short_step = 64;
/// For dots that gain from many columns: each step packs a sliced factor anew, and few rows read only a step of each
/// line at a time.
constexpr int long_step = 512;
/// What stays in the second cache beside the right factor that passes through it.
constexpr std::int64_t most_held_bytes = 256 << 10;
constexpr std::int64_t slice_bytes = 128 << 10;

Tiling with_many_rows(int vectors, int lanes) {
  return {
      Tiling::Instruction::vector_fma,
      {.rows = {{{Digit::Source::own, vectors}, {Digit::Source::lane, lanes}}}, .across = {{{Digit::Source::own, 1}}}},
      short_step};
}

Tiling with_few_rows(int rows, int lanes, int step) {
  return {Tiling::Instruction::vector_fma,
          {.rows = {{{Digit::Source::own, rows}}}, .across = {{{Digit::Source::own, 1}, {Digit::Source::lane, lanes}}}},
          step,
          lanes};
}

/// What one row takes of the panels of all left factors.
std::int64_t held_words(const ir::tile::Kernel& kernel, const Tiling& tiling) {
  ir::NodeSet<ir::Scalar> seen;
  std::int64_t words = 0;
  for (const Dot& dot : dots_of(kernel)) {
    if (!dot.sums_columns() && seen.insert(dot.left).second)
      words = words + ir::ceil_div(dot.width(), word_of(dot, tiling).terms);
  }
  return words;
}

/// Settles where the left factors are and how long a step is, unless the tiles do not fit.
std::optional<Tiling> fitted_to_stack(Tiling tiling, const ir::tile::Kernel& kernel, const Footprint& held,
                                      const Target& target) {
  const std::int64_t word_bytes = std::int64_t{tiling.rows()} * held.element_bytes();
  const auto dots = std::ssize(dots_of(kernel));
  tiling.pairs_bf16 = target.has_bf16_dots;
  std::int64_t words = held_words(kernel, tiling);
  if (kernel.sweeps_items() || words * word_bytes > std::min(most_held_bytes, target.local_bytes * 2 / 3)) {
    const std::int64_t panels = has_few_rows(tiling) ? dots : 1;
    const std::int64_t room = std::min(slice_bytes, target.local_bytes / 3) / word_bytes / panels;
    tiling.left = Tiling::Left::sliced;
    tiling.depth = static_cast<int>(std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(room, 16))));
    tiling.columns = kernel.sweeps_items() ? long_step / 2 : long_step;
    words = panels * tiling.depth;
  }
  const ir::tile::Extents& extents = kernel.extents;
  const double blocks = estimate(extents.batch) * estimate(ir::ceil_div(extents.rows, tiling.rows()));
  // Several steps for each thread share out evenly, but each one packs a sliced factor anew.
  const int steps_wanted = target.processors * (tiling.left == Tiling::Left::sliced ? 1 : 4);
  const auto leaves_threads_idle = [&] {
    return blocks * estimate(ir::ceil_div(extents.columns, tiling.columns)) < steps_wanted;
  };
  const std::int64_t tiles = std::ranges::count_if(kernel.sweep, [](const ir::tile::Statement& statement) {
    return ir::tile::is_tile(target_of(statement)) && target_of(statement).uses(ir::tile::column);
  });
  for (const ir::tile::RowSum& sum : row_sums_of(kernel))
    words = words + ir::round_up(ir::tile::width_of(sum.place), tiling.layout.rows.span(Digit::Source::lane));
  const auto fits = [&] {
    const std::int64_t in_tiles = held.sums + (tiles + held.matrices + (held.sums > 0 ? 1 : 0)) * tiling.columns;
    // With few rows, dots have their sums in panels too. With many, they may copy some of their right factors.
    const std::int64_t others =
        has_few_rows(tiling)
            ? 2 * in_tiles * tiling.rows()
            : most_register_places * words + std::min<std::int64_t>(held.sums, staged_width(tiling)) * tiling.columns;
    return (words + in_tiles) * word_bytes + others * held.element_bytes() <= target.local_bytes;
  };
  if (!kernel.tiles.literals.empty() && tiling.left != Tiling::Left::sliced) tiling.columns = short_step;
  while (tiling.columns > short_step && (!fits() || leaves_threads_idle())) tiling.columns /= 2;
  tiling.columns = 16 * covering(extents.columns, 16, tiling.columns / 16);
  return fits() ? std::optional(tiling) : std::nullopt;
}

// Strides are not known yet, and most tensors are dense.
Sizes dense_strides(const ir::Definition& tensor) { return ir::row_major_strides(tensor.shape()); }

/// What a point loses on the stores of the sweep that do not lie along the lanes.
double store_time(const ir::tile::Kernel& kernel, const Tiling& tiling, const CpuTileRates& rates) {
  double time = 0;
  for (const ir::tile::Statement& statement : kernel.sweep) {
    const auto* store = std::get_if<ir::tile::Store>(&statement);
    if (store == nullptr || !store->place.uses(ir::tile::row) || !store->place.uses(ir::tile::column)) continue;
    const bool is_along_columns = lies_along(store->place, ir::tile::column, ir::tile::row, dense_strides);
    if (is_along_columns != has_few_rows(tiling))
      time += is_along_columns ? rates.turned_store_time : rates.scatter_time;
  }
  return time;
}

/// For one point, in multiplications of one word at the peak.
double dot_time(const Dot& dot, const ir::tile::Kernel& kernel, const Tiling& tiling, const Target& target) {
  const CpuTileRates& rates = target.rates.tiles.cpu;
  const Word word = word_of(dot, tiling);
  const bool is_along_sum =
      !dot.sums_columns() && lies_along(dot.right, ir::tile::inner, ir::tile::column, dense_strides);
  const bool is_paired = word.terms == 2 && (!has_few_rows(tiling) || is_along_sum);
  const auto width = estimate(dot.width());
  const double words = is_paired ? width / 2 : width;
  const double multiplying = is_paired ? width / rates.bf16_speed : width;
  const bool is_sliced = tiling.left == Tiling::Left::sliced;
  const double reuses = estimate(is_sliced ? tiling.columns : ir::ceil_div(kernel.extents.columns, kernel.parts));
  const double packing =
      dot.sums_columns() ? 0 : words * (rates.packing_time + operations_of(unwidened(dot.left))) / reuses;
  const int own = tiling.layout.rows.span(Digit::Source::own);
  const double loading = rates.load_time / std::min(own, most_register_rows(target));
  if (!has_few_rows(tiling)) return multiplying * std::max(1.0, loading) + packing;

  const double converting = (!is_paired && ir::is_half(dot.factors) ? 1 : 0) + operations_of(unwidened(dot.right));
  const double summing = rates.lane_sum_time * (is_along_sum ? tiling.grain : 1);
  return multiplying * (rates.few_row_time + converting / std::min(own, most_register_rows(target))) + packing +
         summing;
}

}  // namespace

bool needs_packing(const Dot& dot, const Tiling& tiling, const ir::tile::Extents& extents,
                   const StridesOf& strides_of) {
  const bool is_along_inner = lies_along(dot.right, ir::tile::inner, ir::tile::column, strides_of);
  if (has_few_rows(tiling))
    return !is_along_inner && !lies_along(dot.right, ir::tile::column, ir::tile::inner, strides_of);
  const Word word = word_of(dot, tiling);
  if (is_in_words(dot, word, strides_of)) return false;
  if (!is_along_inner) return true;
  // Otherwise each tile of rows copies it again. A dot over the columns may have to in any case.
  constexpr double copies_for_one_packing = 16;
  const ir::Scalar right = unwidened(dot.right);
  const double copying = operations_of(right) + (dot.sums_columns() && right.dtype() == word.element ? 0 : 1);
  return copying * estimate(ir::ceil_div(extents.rows, tiling.rows())) > copies_for_one_packing;
}

double cpu_seconds_per_point(const ir::tile::Kernel& kernel, const Tiling& tiling, const Target& target) {
  const CpuTileRates& rates = target.rates.tiles.cpu;
  const ir::tile::Extents& extents = kernel.extents;
  const double points =
      estimate(extents.batch) * estimate(ir::round_up(extents.rows, tiling.rows())) * estimate(extents.columns);
  const double word_seconds = 2 / target.peak_flops(Footprint(kernel).element_bytes());
  double seconds = has_few_rows(tiling) && carries_values(kernel)
                       ? rates.few_row_step_time * tiling.grain / tiling.columns * word_seconds
                       : 0;
  seconds += store_time(kernel, tiling, rates) * word_seconds;
  for (const Dot& dot : dots_of(kernel)) {
    const bool is_packed = needs_packing(dot, tiling, extents, dense_strides);
    const int given = size_of(unwidened(dot.right).dtype());
    const int read = is_packed ? size_of(word_of(dot, tiling).element) : given;
    // Each tile of rows reads the right factor again, from the last cache.
    const double rereading = estimate(dot.width()) * read / tiling.rows() /
                             (rates.cache_speed * target.rates.bytes_per_second * target.processors);
    seconds += std::max(dot_time(dot, kernel, tiling, target) * word_seconds, rereading);
    if (!has_few_rows(tiling) && !is_packed && !is_in_words(dot, word_of(dot, tiling), dense_strides)) {
      seconds += word_of(dot, tiling).covering(dot.width()) * word_seconds / tiling.rows() *
                 (rates.staging_time + operations_of(unwidened(dot.right)));
    }
    if (is_packed) {
      const double bytes = bytes_read(dot.right, extents.domain(dot.width()));
      seconds += bytes * (given + read) / given / target.bytes_per_second() / points;
    }
  }
  return seconds;
}

std::optional<Tiling> cpu_tiling(const ir::tile::Kernel& kernel, const Target& target) {
  const Footprint held(kernel);
  const auto is_lowered = [](const Dot& dot) {
    return !dot.terms && ir::is_float(dot.tile.dtype()) && dot.width() <= std::numeric_limits<int>::max() / 2;
  };
  if (ir::is_complex(held.computed) || !std::ranges::all_of(dots_of(kernel), is_lowered)) return std::nullopt;

  const int lanes = target.vector_bytes / held.element_bytes();
  const std::int64_t rows = typical(kernel.extents.rows);
  std::vector<Tiling> candidates;
  // Where vectors are short, two register tiles take turns at the right factor.
  constexpr int enough_rows = 64;
  constexpr int most_few_rows = 8;
  const int most_vectors = most_register_rows(target);
  if (most_vectors * lanes < enough_rows && held.sums == 0)
    candidates.push_back(with_many_rows(2 * most_vectors, lanes));
  for (int vectors = most_vectors; vectors >= 1; --vectors) candidates.push_back(with_many_rows(vectors, lanes));
  // Lanes across the rows also suit a product whose sum is so short that storing it is most of the work.
  // Short steps then keep its tiles in the first cache, and leave less to waste in the last one.
  constexpr int longest_short_sum = 32;
  const bool mostly_stores = !carries_values(kernel) && (rows >= enough_rows || held.factors <= longest_short_sum);
  if ((rows < enough_rows || mostly_stores) && row_sums_of(kernel).empty()) {
    const auto few_rows = static_cast<int>(ir::ceil_div(rows, ir::ceil_div(rows, most_few_rows)));
    candidates.push_back(with_few_rows(few_rows, lanes, mostly_stores ? short_step : long_step));
  }

  // Of two that seem as fast, the one with more rows has fewer blocks to start, and less to read.
  constexpr double least_gain = 1.04;
  const double others = target.rates.tiles.cpu.point_time * 2 / target.peak_flops(held.element_bytes());
  std::optional<Tiling> best;
  double least = std::numeric_limits<double>::infinity();
  for (const Tiling& candidate : candidates) {
    const std::optional<Tiling> tiling = fitted_to_stack(candidate, kernel, held, target);
    if (!tiling) continue;
    const double seconds = static_cast<double>(ir::round_up(rows, tiling->rows())) *
                           (cpu_seconds_per_point(kernel, *tiling, target) + others);
    if (seconds * least_gain >= least) continue;
    best = tiling;
    least = seconds;
  }
  return best;
}

}  // namespace tensorc::compiler
