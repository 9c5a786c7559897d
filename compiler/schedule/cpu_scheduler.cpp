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
/// The runs through memory that hardware follows at once.
constexpr int most_streams = 32;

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

  // Several registers of accumulators hide the latency of each.
  int lanes_along(const Survey& swept) const override {
    if (swept.stores()) return lanes(swept);
    return std::min(std::clamp(8 / schedule_.grid.points(), 1, 4) * target_.vector_bytes / swept.widest, 64);
  }

  void shape_map(const Touch* permuted) override {
    if (transposes_) grid().back().lanes = std::min(grid().back().lanes, 16);
    if (!schedule_.streams) return;
    if (!transposes_) align(grid().back(), survey_);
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

  /// Hardware foresees long runs through memory, but not short ones with gaps between them.
  int prefetch_distance() const {
    const auto is_large = [](const Touch& touch) { return touch.footprint >= 1 << 20; };
    if (grid().empty() || schedule_.along_rows || std::ranges::none_of(survey_.touches, is_large)) return 0;
    if (transposes_ || (has_rows() && longest_row() > Indexer::largest_fixed)) return cache_line;
    return grid().back().is_fixed() && !survey_.indices.empty() ? 16 * cache_line : 0;
  }

  void shape_row(Sweep& sweep, const Survey& swept, bool /*scans*/) const override {
    if (schedule_.along_rows && schedule_.streams && swept.stores()) align(sweep.dimensions.back(), swept);
  }
};

}  // namespace

Schedule schedule_for_cpu(const Nest& nest, const Target& target) { return CpuScheduler(nest, target).choose(); }

}  // namespace tensorc::compiler
