#include "compiler/cost/product_tiles.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "ir/interval.hpp"
#include "ir/loop/kernel.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using Unit = ProductTile::Unit;

constexpr std::array<ProductTile, 3> group_tiles{
    {{Unit::group, 128, 256, 64, 256}, {Unit::group, 128, 128, 64, 128}, {Unit::group, 64, 64, 64, 64}}};
constexpr std::array<ProductTile, 5> piece_tiles{{{Unit::group, 128, 192, 64, 192},
                                                  {Unit::group, 128, 128, 64, 128},
                                                  {Unit::group, 128, 96, 64, 96},
                                                  {Unit::group, 128, 64, 64, 64},
                                                  {Unit::group, 64, 64, 64, 64}}};
constexpr std::array<ProductTile, 8> subgroup_tiles{{{Unit::subgroup, 128, 128, 64, 64},
                                                     {Unit::subgroup, 128, 128, 32, 128},
                                                     {Unit::subgroup, 64, 128, 32, 64},
                                                     {Unit::subgroup, 128, 64, 32, 64},
                                                     {Unit::subgroup, 128, 64, 32, 32},
                                                     {Unit::subgroup, 64, 64, 16, 64},
                                                     {Unit::subgroup, 32, 32, 16, 32},
                                                     {Unit::subgroup, 16, 16, 16, 16}}};
constexpr std::array<ProductTile, 9> thread_tiles{{{Unit::thread, 128, 128, 8, 8},
                                                   {Unit::thread, 128, 64, 8, 4},
                                                   {Unit::thread, 64, 128, 4, 8},
                                                   {Unit::thread, 64, 64, 4, 4},
                                                   {Unit::thread, 32, 32, 4, 4},
                                                   {Unit::thread, 32, 32, 2, 2},
                                                   {Unit::thread, 16, 16, 2, 2},
                                                   {Unit::thread, 128, 16, 2, 16},
                                                   {Unit::thread, 32, 8, 1, 8}}};

int staged_bytes(const ProductTile& tile, DType factors) {
  if (tile.in_pieces) return pieces_of_f32 * size_of(DType::bf16);
  return size_of(tile.on_tensor_cores() ? factors : ir::compute_type(factors));
}

bool suits_rows(const ProductTile& tile, ProductNeeds::Rows rows, const Target& target) {
  return rows == ProductNeeds::Rows::anywhere || tile.columns_each == tile.columns ||
         (rows == ProductNeeds::Rows::in_subgroup && !tile.on_tensor_cores() && target.has_subgroups);
}

// The tensor cores' operands take few registers, so more are left for sums.
bool fits_registers(const ProductTile& tile, DType factors, const ProductNeeds& needs, const Target& target) {
  constexpr int least_for_sums = 64;
  const int across = tile.columns / tile.columns_each;
  const std::int64_t carried = ir::round_up(needs.carried, across > 1 ? tile.columns : 1) / across;
  const std::int64_t bytes = tile.rows_each *
                             ((needs.products + needs.other_tiles) * std::int64_t{tile.columns_each} + carried) *
                             size_of(ir::compute_type(factors));
  const int quarters = tile.on_tensor_cores() ? 3 : needs.carried > 0 ? 2 : 1;
  const int most = std::max((target.vector_registers + 1) * quarters / 4, least_for_sums);
  return bytes * (tile.in_pieces ? 2 : 1) / size_of(DType::f32) / tile.threads_each() <= most;
}

/// Gives a tile the best slices that fit in shared memory.
std::optional<ProductTile> with_slices(ProductTile tile, DType factors, const ProductNeeds& needs,
                                       const Target& target) {
  const int bytes = staged_bytes(tile, factors);
  const int shallowest = !tile.on_tensor_cores() ? 4 : bytes == 2 ? 16 : 8;
  const std::int64_t lines = needs.left_factors * tile.rows + needs.products * tile.columns;
  if (tile.unit == Unit::group) {
    constexpr std::int64_t most_stages = 8;
    tile.depth = tile.in_pieces ? 32 : 64;
    tile.stages = static_cast<int>(
        std::min((target.pipeline_bytes - pipeline_overhead_bytes) / (lines * tile.depth * bytes), most_stages));
    return tile.stages > 2 ? std::optional(tile) : std::nullopt;
  }
  // Long slices need fewer barriers. But one that passes through registers has to be short, and so does one of a small
  // tile, whose sums may be short too.
  const bool is_largest = tile.rows * tile.columns >= 128 * 128;
  const bool is_long =
      tile.on_tensor_cores() ? tile.rows + tile.columns > 128 || bytes > 2 : is_largest && target.has_async_copies;
  tile.stages = target.has_async_copies && (tile.on_tensor_cores() || !is_long) ? 3 : 2;
  for (int line_bytes = is_long ? 128 : is_largest ? 32 : 64; line_bytes >= 16; line_bytes /= 2) {
    tile.depth = std::max(line_bytes / bytes, shallowest);
    if ((lines * tile.depth * tile.stages + needs.carried * tile.columns) * bytes <= target.local_bytes) return tile;
  }
  return std::nullopt;
}

/// The time that writing both factors in pieces takes.
double seconds_for_pieces(const GemmSize& size, const Target& target) {
  const double elements = size.count * estimate(size.m + size.n) * estimate(size.k);
  return 2 * target.launch_seconds +
         elements * (size_of(DType::f32) + pieces_of_f32 * size_of(DType::bf16)) / target.bytes_per_second();
}

}  // namespace

int ProductTile::threads_each() const {
  return unit == Unit::group ? ir::loop::group_size : unit == Unit::subgroup ? ir::loop::subgroup_size : 1;
}

bool has_tensor_cores_for(DType factors, const Target& target) {
  return ir::is_half(factors) ? target.has_tensor_cores
                              : ir::real_type(factors) == DType::f64 && target.has_f64_tensor_cores;
}

std::vector<ProductTile> product_tiles(DType factors, const ProductNeeds& needs, const Target& target) {
  std::vector<ProductTile> all(thread_tiles.begin(), thread_tiles.end());
  if (needs.largest_unit != Unit::thread && has_tensor_cores_for(factors, target))
    all.assign(subgroup_tiles.begin(), subgroup_tiles.end());
  if (needs.largest_unit == Unit::group && ir::is_half(factors) && target.pipeline_bytes > 0)
    all.insert(all.begin(), group_tiles.begin(), group_tiles.end());
  for (ProductTile tile : piece_tiles) {
    tile.in_pieces = true;
    if (needs.allows_pieces && factors == DType::f32 && target.pipeline_bytes > 0) all.push_back(tile);
  }
  std::vector<ProductTile> fitting;
  for (const ProductTile& tile : all) {
    if (tile.threads() > target.most_threads || !suits_rows(tile, needs.rows, target) ||
        !fits_registers(tile, factors, needs, target))
      continue;
    if (const std::optional<ProductTile> sliced = with_slices(tile, factors, needs, target)) fitting.push_back(*sliced);
  }
  return fitting;
}

// Shared memory holds a unit back, by the elements that it loads and stores for each term.
double seconds_per_term(const ProductTile& tile, DType factors, const ProductNeeds& needs, const Target& target) {
  const auto traffic = [&](double rows, double columns) {
    return (needs.left_factors * rows + needs.products * columns) / (needs.products * rows * columns);
  };
  const double elements = traffic(tile.rows_each, tile.columns_each) + traffic(tile.rows, tile.columns);
  const GpuTileRates& rates = target.rates.tiles.gpu;
  DotTimes times = rates.by_fma;
  if (tile.unit == Unit::subgroup) times = ir::is_half(factors) ? rates.on_halves : rates.on_f64;
  if (tile.unit == Unit::group) times = tile.in_pieces ? rates.by_pieces : rates.by_groups;
  const double peak = target.peak_flops(tile.on_tensor_cores() ? 4 : size_of(ir::real_type(factors)));
  return flops_per_term(factors) / peak * (times.term + times.element * elements);
}

// Each multiprocessor takes its tiles a few at a time, and needs enough threads among them to hide its waits.
std::optional<TimedProductTile> fastest_product_tile(const GemmSize& size, DType factors, const ProductNeeds& needs,
                                                     const Target& target) {
  constexpr double start_up_slices = 3;
  std::optional<TimedProductTile> best;
  for (const ProductTile& tile : product_tiles(factors, needs, target)) {
    const double enough_threads = tile.unit == Unit::group ? 128 : tile.unit == Unit::subgroup ? 256 : 384;
    const double tiles =
        size.count * estimate(ir::ceil_div(size.m, tile.rows)) * estimate(ir::ceil_div(size.n, tile.columns));
    // However few terms a triangle has, one of its tiles has them all.
    const double turns =
        std::max(std::ceil(tiles * needs.share / target.processors), std::sqrt(enough_threads / tile.threads()));
    const double steps =
        estimate(ir::round_up(size.k, tile.depth)) + start_up_slices * 64 / staged_bytes(tile, factors);
    const double terms = turns * target.processors * tile.rows * tile.columns * steps * needs.products;
    const double copies = tile.unit == Unit::group ? 0 : needs.masked_factors;
    const double seconds = terms * seconds_per_term(tile, factors, needs, target) + copies * target.launch_seconds +
                           (tile.in_pieces ? needs.products * seconds_for_pieces(size, target) : 0);
    if (!best || seconds < best->seconds) best = {tile, seconds};
  }
  return best;
}

bool generates_gemm(DType dtype, const Target& target) {
  return target.is_gpu() && ir::is_inexact(dtype) && !target.has_blas_for(dtype) &&
         !product_tiles(dtype, {}, target).empty();
}

}  // namespace tensorc::compiler
