// Schedules for CPUs: vectors of a cache line, tasks that are boxes of the grid, and stores that pass the caches by.

#include <algorithm>

#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/scheduler.hpp"

namespace tensorc::compiler {
namespace {

constexpr int cache_line = 64;
/// Large processors report the sum of caches of which one core reaches only its own.
constexpr std::int64_t largest_reachable_cache = 32 << 20;
/// The work in a task, in bytes moved: enough to hide the cost of handing it out.
constexpr double task_bytes = 256 << 10;
/// Less than this is likely to be in a near cache already.
constexpr double large_bytes = 1 << 20;
/// The runs through memory that hardware follows at once.
constexpr int most_streams = 32;
constexpr int most_transposed_lanes = 16;
/// The vectors that hide the latency of adding one.
constexpr int vectors_at_once = 4;

class CpuScheduler : public Scheduler {
 public:
  CpuScheduler(const Nest& nest, const Target& target) : Scheduler(nest, target) {
    // A result that would push everything out of the cache is better not read into it first.
    const Touch& store = survey_.touches.front();
    const auto cache = static_cast<double>(std::min(target_.cache_bytes, largest_reachable_cache));
    schedule_.streams = store.is_aligned && store.footprint >= cache / 2;
  }

 private:
  int access_bytes() const override { return cache_line; }
  double filling_extent(int lanes) const override { return 0.5 * lanes; }
  int copies_per_vector(int /*lanes*/) const override { return 4; }

  // An element that has a cache line to itself needs a prefetch to itself.
  int lanes_across() const override { return distance_to_next_blocks() > 0 ? 1 : lanes(survey_); }

  /// Whether a reduction hides latency by adding up several vectors first, which keeps its edge and its end short.
  bool adds_in_trees(const Survey& swept) const {
    return schedule_.along_rows && !swept.stores() && schedule_.grid.points() == 1 &&
           longest_row() > Indexer::largest_fixed;
  }

  // Otherwise several registers of accumulators hide it.
  int lanes_along(const Survey& swept) const override {
    if (swept.stores()) return lanes(swept);
    const int registers = adds_in_trees(swept) ? 1 : std::clamp(8 / schedule_.grid.points(), 1, vectors_at_once);
    return std::min(registers * target_.vector_bytes / swept.widest, 64);
  }

  void shape_map(const Touch* permuted) override {
    if (transposes_) grid().back().lanes = std::min(grid().back().lanes, most_transposed_lanes);
    if (!schedule_.streams) return;
    // Only whole cache lines can be streamed.
    const int line = cache_line / survey_.touches.front().bytes;
    if (!transposes_) align(grid().back(), survey_);
    if (transposes_ && line <= most_transposed_lanes) widen_transposition(grid(), line, survey_);
    // Streamed stores can be scattered for free, so the loops follow the load.
    if (permuted == nullptr) return;
    std::ranges::stable_sort(grid().begin(), grid().end() - (transposes_ ? 2 : 1), std::greater(),
                             [&](const Dimension& dimension) { return stride_along(dimension, *permuted); });
  }

  void share_out() override {
    double work = survey_.operations;
    for (const Touch& touch : survey_.touches)
      work += touch.count * (survey_.is_scattered(touch) ? cache_line : touch.bytes);
    double room = task_bytes * static_cast<double>(grid_steps()) / work;
    for (auto dimension = grid().rbegin(); dimension != grid().rend(); ++dimension) {
      std::int64_t most = dimension->steps();
      // A transposition reads as many rows at once as its task has columns.
      if (transposes_ && dimension == grid().rbegin() && 2 * most * dimension->lanes > 3 * most_streams) {
        most = most_streams / dimension->lanes;
      }
      dimension->task = static_cast<std::int64_t>(std::clamp(room, 1.0, static_cast<double>(most)));
      room /= static_cast<double>(dimension->task);
    }
    schedule_.prefetch = prefetch_distance();
  }

  /// If the kernel just copies scattered elements from small blocks, as a diagonal of many matrices does, how far ahead
  /// of each the same one is in a later block. Otherwise 0.
  int distance_to_next_blocks() const {
    constexpr std::int64_t elements_ahead = 128;
    constexpr std::int64_t largest_block = Indexer::largest_fixed * Indexer::largest_fixed;
    const bool has_wide_gathers = target_.vector_bytes >= cache_line;  // They keep enough loads under way.
    if (survey_.nodes > 1 || grid().size() < 2 || !grid().back().is_fixed() || has_wide_gathers) return 0;
    for (const Touch& touch : survey_.touches) {
      if (touch.is_store || !survey_.is_scattered(touch) || touch.count * cache_line < large_bytes) continue;
      const std::int64_t block = touch.step(grid()[grid().size() - 2].variables.back());
      if (block > 0 && block <= largest_block)
        return static_cast<int>(ir::ceil_div(elements_ahead, grid().back().extent) * block * touch.bytes);
    }
    return 0;
  }

  /// Hardware foresees long runs through memory, but not short ones with gaps between them.
  int prefetch_distance() const {
    if (const int distance = distance_to_next_blocks()) return distance;
    const auto is_large = [](const Touch& touch) { return touch.footprint >= large_bytes; };
    if (grid().empty() || schedule_.along_rows || std::ranges::none_of(survey_.touches, is_large)) return 0;
    if (transposes_ || (has_rows() && longest_row() > Indexer::largest_fixed)) return cache_line;
    return grid().back().is_fixed() && !survey_.indices.empty() ? 16 * cache_line : 0;
  }

  void shape_row(Sweep& sweep, const Survey& swept, bool /*scans*/) const override {
    Dimension& inner = sweep.dimensions.back();
    if (schedule_.along_rows && schedule_.streams && swept.stores()) align(inner, swept);
    if (adds_in_trees(swept)) inner.unroll = static_cast<int>(std::min<std::int64_t>(inner.steps(), vectors_at_once));
  }
};

}  // namespace

Schedule schedule_for_cpu(const Nest& nest, const Target& target) { return CpuScheduler(nest, target).choose(); }

}  // namespace tensorc::compiler
