// Schedules for CPUs: vectors of a cache line, tasks that are boxes of the grid, and stores that pass the caches by.

#include <algorithm>
#include <bit>

#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/scheduler.hpp"
#include "compiler/schedule/strip.hpp"

namespace tensorc::compiler {
namespace {

constexpr int cache_line = 64;
/// Large processors report the sum of caches of which one core reaches only its own.
constexpr std::int64_t largest_reachable_cache = 32 << 20;
/// The work in a task, in bytes moved: enough to hide the cost of handing it out.
constexpr std::int64_t task_bytes = 256 << 10;
/// Less than this is likely to be in a near cache already.
constexpr std::int64_t near_cache_bytes = 1 << 20;
/// Rows up to these lengths are prefetched this far ahead. Longer ones would not stay in the near cache.
constexpr int short_row_bytes = 16 << 10;
constexpr int long_row_bytes = 256 << 10;
/// A tile this wide is fetched twice as fast as one cache line, and its sums still fit the registers.
constexpr int widest_tile_bytes = 256;
/// The vectors that may overlap across a short side.
constexpr int most_overlapping = 3;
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
    schedule_.streams = store.is_aligned && store.footprint >= cached(largest_reachable_cache) / 2;
  }

 private:
  /// As much of `bytes` as the target's caches hold.
  double cached(std::int64_t bytes) const { return static_cast<double>(std::min(bytes, target_.cache_bytes)); }
  bool is_large(double bytes) const { return bytes >= cached(near_cache_bytes); }

  int access_bytes() const override { return cache_line; }
  double filling_extent(int lanes) const override { return 0.5 * lanes; }
  int copies_per_vector(int /*lanes*/) const override { return 4; }

  // Two vectors of two lanes can cover three elements.
  int fewest_lanes(const Dimension& dimension) const override {
    const auto jumps = [&](const Touch& touch) {
      return survey_.is_heavy(touch) && stride_along(dimension, touch) > 1;
    };
    return std::ranges::any_of(survey_.touches, jumps) ? 4 : 3;
  }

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
    if (transposes_) {
      grid().back().lanes = std::min(grid().back().lanes, most_transposed_lanes);
      // A short side is taken whole, since what is left of it would be gathered.
      Dimension& across = grid()[grid().size() - 2];
      if (across.is_fixed() && across.usual_extent() < 2 * across.unroll)
        across.unroll = static_cast<int>(across.usual_extent());
    }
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

  const Touch& largest_touch() const { return *std::ranges::max_element(survey_.touches, {}, &Touch::footprint); }

  /// Whether lanes walk down the columns of all that is heavy, which hardware fetches well only if they are wide.
  bool walks_down_columns() const {
    const auto walks = [&](const Touch& touch) {
      return !survey_.is_heavy(touch) || (touch.in_row && stride_along(grid().back(), touch) == 1);
    };
    return has_rows() && !schedule_.along_rows && !grid().empty() && std::ranges::all_of(survey_.touches, walks);
  }

  bool suits_strips() const {
    if (!walks_down_columns() || grid().back().is_fixed() || longest_row() <= most_streams ||
        !is_large(largest_touch().footprint))
      return false;
    const std::int64_t registers =
        (2 * (std::ssize(survey_.reductions) + survey_.components) + 1) * schedule_.grid.points();
    const std::int64_t bytes = registers * Strip::most_steps * grid().back().lanes * survey_.widest;
    return bytes <= target_.local_bytes && can_take_strips(nest_, survey_);
  }

  /// As wide as can be while the threads get equal shares, but no less than the `least` that make a task.
  std::int64_t strip_steps(std::int64_t least) const {
    const std::int64_t steps = grid().back().usual_steps();
    // Masks make strips unequal, so that a thread needs several.
    const std::int64_t tasks = std::int64_t{target_.processors} * (survey_.indices.empty() ? 1 : 2);
    const std::int64_t strips =
        ir::round_up(ir::ceil_div(steps, Strip::most_steps), ir::ceil_div(tasks, grid_steps() / steps));
    return std::min(std::max({ir::ceil_div(steps, strips), least, std::int64_t{vectors_at_once}}), Strip::most_steps);
  }

  /// Where there can be no strip, a tile at least takes several vectors side by side.
  void widen_tile() {
    Dimension& across = grid().back();
    const Touch& largest = largest_touch();
    if (!(walks_down_columns() || survey_.sums_segments) || schedule_.grid.points() > 1) return;
    // Most of the code for a segment finds its terms, and is the same for all vectors.
    const int room = room_to_unroll(survey_, across.lanes, 2) * (survey_.sums_segments ? vectors_at_once : 1);
    const int most = std::min(widest_tile_bytes / (across.lanes * largest.bytes), room);
    if (across.is_fixed() && across.usual_steps() > most) return;
    const std::int64_t vectors = across.is_fixed() ? across.usual_steps() : across.usual_extent() / across.lanes;
    across.unroll = vectors < most ? static_cast<int>(vectors) : std::max(most, 1);
  }

  /// A short dimension that is not whole vectors takes a few that overlap.
  void overlap_vectors(Dimension& last) const {
    const auto lanes =
        static_cast<int>(std::bit_floor<std::uint64_t>(std::min<std::int64_t>(last.usual_extent(), last.lanes)));
    const std::int64_t vectors = ir::ceil_div(last.usual_extent(), lanes);
    if (!last.is_fixed() || divides(last.lanes, last.extent) || last.aligned) return;
    if (transposes_ ? last.usual_extent() > last.lanes : vectors > most_overlapping) return;
    last.lanes = lanes;
    last.unroll = static_cast<int>(vectors);
    last.overlaps = true;
  }

  /// A masked tile is slow, and doubles the code. But masks of the program's own need a loop's plain counter, streaming
  /// needs its alignment, and a kernel that works in place can do no point twice.
  void overlap_last_steps() {
    const auto is_result = [&](const auto& read) { return read.second.argument == nest_.result.argument; };
    if (!survey_.indices.empty() || std::ranges::any_of(nest_.stored, is_result)) return;
    for (Dimension& dimension : grid()) {
      const bool streams =
          dimension.lanes > 1 && schedule_.streams && (dimension.aligned || divides(dimension.lanes, dimension.extent));
      if (dimension.span() > 1 && surely(dimension.extent >= dimension.span()) && !streams &&
          is_evenly_strided(dimension, survey_))
        dimension.overlaps = true;
    }
  }

  void share_out() override {
    schedule_.in_strips = suits_strips();
    if (!grid().empty() && !schedule_.along_rows && nest_.row_axes.empty() && !schedule_.in_strips) {
      widen_tile();
      overlap_vectors(grid().back());
    }
    overlap_last_steps();
    double work = survey_.operations;
    for (const Touch& touch : survey_.touches)
      work += touch.count * (survey_.is_scattered(touch) ? cache_line : touch.bytes);
    double room = cached(task_bytes) * static_cast<double>(grid_steps()) / work;
    for (auto dimension = grid().rbegin(); dimension != grid().rend(); ++dimension) {
      std::int64_t most = dimension->usual_steps();
      // A transposition reads as many rows at once as its task has columns.
      if (transposes_ && dimension == grid().rbegin() && 2 * most * dimension->lanes > 3 * most_streams) {
        most = most_streams / dimension->lanes;
      }
      dimension->task = static_cast<std::int64_t>(std::clamp(room, 1.0, static_cast<double>(most)));
      if (schedule_.in_strips && dimension == grid().rbegin()) dimension->task = strip_steps(dimension->task);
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
      if (touch.is_store || !survey_.is_scattered(touch) || !is_large(touch.count * cache_line)) continue;
      const std::int64_t block = typical(touch.step(grid()[grid().size() - 2].variables.back()));
      if (block > 0 && block <= largest_block)
        return static_cast<int>(ir::ceil_div(elements_ahead, grid().back().usual_extent()) * block * touch.bytes);
    }
    return 0;
  }

  /// Hardware foresees long runs through memory, but not short ones with gaps between them.
  int prefetch_distance() const {
    if (schedule_.in_strips) return 0;
    if (const int distance = distance_to_next_blocks()) return distance;
    if (grid().empty() || schedule_.along_rows || !is_large(largest_touch().footprint)) return 0;
    if (transposes_ || (has_rows() && longest_row() > Indexer::largest_fixed)) return cache_line;
    return grid().back().is_fixed() && !survey_.indices.empty() ? 16 * cache_line : 0;
  }

  /// A pass over a row that is in the cache would leave memory idle, so the second one fetches the rows to come.
  int distance_to_next_rows(const Survey& swept) const {
    const Touch& largest = largest_touch();
    const auto passes = std::ssize(survey_.row_loops);
    const bool is_second = swept.stores() ? passes == 2 : swept.reductions.size() == 1;
    if (!schedule_.along_rows || !is_second || !survey_.indices.empty() ||
        largest.footprint < cached(largest_reachable_cache) / 4)
      return 0;
    const std::int64_t bytes = longest_row() * largest.bytes;
    return bytes <= short_row_bytes ? short_row_bytes : bytes <= long_row_bytes ? long_row_bytes : 0;
  }

  void shape_row(Sweep& sweep, const Survey& swept, bool scans) const override {
    Dimension& inner = sweep.dimensions.back();
    sweep.prefetch = distance_to_next_rows(swept);
    if (schedule_.along_rows && schedule_.streams && swept.stores()) align(inner, swept);
    // Each step loads and stores a strip's sums, so it takes in more rows than it would with those in registers.
    if (schedule_.in_strips && schedule_.grid.points() == 1 && !inner.is_fixed())
      inner.unroll = std::min(2 * vectors_at_once, room_to_unroll(swept, grid().back().lanes, 1));
    // Each step of a running sum waits for the last one's compensation.
    if (scans && schedule_.along_rows && !inner.is_fixed())
      inner.unroll = std::min(vectors_at_once, room_to_unroll(swept, inner.lanes, schedule_.grid.points()));
    if (adds_in_trees(swept))
      inner.unroll = static_cast<int>(std::min<std::int64_t>(inner.usual_steps(), vectors_at_once));
  }
};

}  // namespace

Schedule schedule_for_cpu(const Nest& nest, const Target& target) { return CpuScheduler(nest, target).choose(); }

}  // namespace tensorc::compiler
