// Schedules for GPUs: aligned 16-byte vectors, neighbouring threads at neighbouring addresses, and teams along rows.

#include <algorithm>
#include <bit>
#include <set>

#include "compiler/analyze/conditions.hpp"
#include "compiler/schedule/column_sums.hpp"
#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/scan_lines.hpp"
#include "compiler/schedule/scheduler.hpp"
#include "ir/layout.hpp"

namespace tensorc::compiler {
namespace {

using ir::loop::subgroup_size;

constexpr int usual_block_threads = 256;
/// The threads that keep one multiprocessor's memory requests flowing.
constexpr std::int64_t threads_per_processor = 1024;
/// The vectors of a row that one thread keeps in registers, and the most registers that they may take.
constexpr int usual_held_vectors = 4;
constexpr int most_held_registers = 32;
/// With more of a row to each thread, the rows under way would leave the cache before their next pass.
constexpr int most_reread_vectors = 12;

/// A kernel with no more points than this takes as long as one thread does, so each thread gets few of them.
constexpr double most_points_of_small = 1 << 19;
constexpr int most_lanes_of_small = 4;
/// A map with no more than this has a thread for each.
constexpr double most_points_of_tiny = 1 << 17;
/// A row up to this long is taken an element at a time if its vectors would not be aligned.
constexpr std::int64_t longest_short_row = 1024;
/// The threads in a team that lies across rows, and in one that has few long rows to take.
constexpr int usual_team_across = 32;
constexpr int largest_team_across = 128;

/// From these sizes on, a kernel depends on how well it uses memory and not the cache.
constexpr double fewest_points_of_large = 3e7;
constexpr double largest_cached_bytes = 1 << 26;
/// A run through memory up to this long does not get its full bandwidth.
constexpr int short_run_bytes = 256;
constexpr int cache_line_bytes = 128;

class GpuScheduler : public Scheduler {
 public:
  using Scheduler::Scheduler;

 private:
  int access_bytes() const override { return target_.vector_bytes; }
  double filling_extent(int lanes) const override { return 2.0 * lanes; }
  int copies_per_vector(int lanes) const override { return lanes; }
  int steps_across() const override {
    return !spreads_rows() && grid().back().lanes == 1 && longest_row() > Indexer::largest_fixed ? 8 : 4;
  }
  int rows_sharing_loads() const override {
    if (spreads_rows() && grid_steps() <= 2 * target_.processors) return 1;
    return longest_row() <= 8 ? 2 : 4;
  }

  // Scattered elements come soonest when neighbouring threads ask for the nearest ones, and a few rows are better
  // spread over many threads.
  int lanes_across() const override {
    const bool is_few = has_rows() && std::ranges::all_of(grid(), &Dimension::is_fixed) && grid_steps() <= 1 << 14;
    const bool has_idle_threads = has_rows() && nest_.row_axes.empty() && !fills_machine(2 * usual_team_across);
    if (is_few || has_idle_threads || is_scattered() || is_mostly_unaligned() || has_interleaved_rows()) return 1;
    if (is_small()) {
      const bool is_tiny = points() <= most_points_of_tiny && !transposed_dimension(grid(), survey_);
      return has_rows() || is_tiny ? 1 : std::min(lanes(survey_), most_lanes_of_small);
    }
    // Narrower strips of a short row stay in the nearest cache from one pass to the next.
    if (rereads_columns() && longest_row() <= Indexer::largest_fixed) return std::max(lanes(survey_) / 2, 1);
    // Each lane has running results of its own, and their registers limit the threads.
    const auto words = (std::ssize(survey_.reductions) + survey_.components) * std::max(survey_.widest / 4, 1);
    return words > 2 ? std::min(lanes(survey_), 4) : lanes(survey_);
  }

  int lanes_along(const Survey& swept) const override {
    int usual = lanes(swept);
    if (nest_.scan || survey_.is_ordered || !survey_.indices.empty() ||
        (grid().empty() && survey_.row_loops.size() == 1))
      return usual;
    if (is_small()) usual = longest_row() < subgroup_size ? 1 : std::min(usual, most_lanes_of_small);
    for (const std::vector<int>& loop : survey_.row_loops) {
      const std::vector<Dimension> dimensions = dimensions_of(loop, survey_);
      if (dimensions.empty() || (dimensions.size() == 1 && dimensions.back().is_fixed())) continue;
      const Size extent = dimensions.back().extent;
      if (!divides(usual, extent) && likely(extent <= longest_short_row)) return divides(4, extent) ? 4 : 1;
    }
    return usual;
  }

  int row_lanes() const { return lanes_along(survey_); }

  double points() const { return std::ranges::max(survey_.touches, {}, &Touch::count).count; }

  bool is_small() const { return points() * static_cast<double>(nest_.copies) <= most_points_of_small && !nest_.scan; }

  /// With lanes across the rows, whether it passes over each row and then stores a result along it.
  bool rereads_columns() const { return !nest_.row_axes.empty() && !survey_.reductions.empty(); }

  /// A vector that is not aligned is a load for each lane, and each of those spans many cache lines across a subgroup.
  bool is_mostly_unaligned() const {
    if (transposed_dimension(grid(), survey_) || grid().back().usual_extent() < subgroup_size || nest_.scan ||
        (!has_rows() && !survey_.indices.empty()))
      return false;
    const Dimension& last = grid().back();
    const int width = lanes(survey_);
    // Where the kernel is a map, its vectors start where its store is aligned.
    const ir::Index origin = has_rows() ? ir::Index() : start_of(last, survey_.touches.front());
    int balance = 0;
    for (const Touch& touch : survey_.touches) {
      if (!survey_.is_heavy(touch) || touch.step(last.variables.back()) != 1 || !touch.offset.is_linear()) continue;
      const bool is_aligned = touch.is_aligned && (start_of(last, touch) - origin).common_factor() % width == 0;
      balance += is_aligned ? -1 : 1;
    }
    return balance > 0;
  }

  /// Whether the rows are small vectors side by side, which would put the lanes of neighbouring threads far apart.
  bool has_interleaved_rows() const {
    const auto is_strided = [&](const Touch& touch) {
      return survey_.is_heavy(touch) && stride_along(grid().back(), touch) > 1;
    };
    return has_rows() && is_small_vector(longest_row()) && std::ranges::any_of(survey_.touches, is_strided);
  }

  bool is_scattered() const {
    return std::ranges::any_of(survey_.touches, [&](const Touch& touch) { return survey_.is_scattered(touch); });
  }

  void shape_map(const Touch* permuted) override {
    if (transposes_) {
      shape_transposition();
    } else {
      align(grid().back(), survey_);
    }
    if (permuted != nullptr) lengthen_run(*permuted);
  }

  void shape_transposition() {
    Dimension& last = grid().back();
    const Touch& store = survey_.touches.front();
    const bool takes_vectors = store.is_aligned && start_of(last, store).common_factor() % last.lanes == 0;
    // Long rows of words can be skewed until their vectors are aligned. Narrower elements would need too many loads.
    if (!takes_vectors && store.bytes == 4 && last.lanes == 4 && !last.is_fixed() && !nest_.mirror)
      align(last, survey_);
    if (last.aligned) {
      grid()[grid().size() - 2].unroll = 2;
    } else {
      // Where it cannot store vectors, neighbouring threads must take neighbouring elements instead.
      last.lanes = std::min(last.lanes, takes_vectors ? 8 : 1);
    }
  }

  /// Brings in the load's next dimension where its run would otherwise be short.
  void lengthen_run(const Touch& load) {
    const auto run = grid().end() - (transposes_ ? 2 : 1);
    if (run == grid().begin() || run->usual_extent() * load.bytes > short_run_bytes) return;
    const auto next = std::ranges::min_element(grid().begin(), run, {},
                                               [&](const Dimension& outer) { return stride_along(outer, load); });
    if (!transposes_) next->unroll = power_at_least(next->usual_extent(), 2);
    std::rotate(next, next + 1, !transposes_ && next + 1 != run ? run - 1 : run);
  }

  void share_out() override {
    schedule_.threads = block_threads();
    schedule_.grid.splitting = Splitting::never;
    schedule_.is_small = spreads_rows() || grid().empty();
    if (schedule_.along_rows) {
      schedule_.team = std::min(team_along_rows(), target_.most_threads);
      // Small blocks come and go sooner when rows are of unequal length.
      schedule_.threads = std::max(schedule_.team, block_threads() / 2);
      if (!nest_.column_sums.empty()) fit_lines(bytes_of_column_sums(nest_), nest_.rows_in_part);
      std::int64_t line_bytes = 0;
      for (const NestedScan& scan : survey_.scans) line_bytes += bytes_of_line(scan.tensor);
      if (line_bytes > 0) fit_lines(line_bytes, schedule_.threads);
      // The results would push the rows under way out of the cache.
      schedule_.streams = rereads_long_rows() && survey_.touches.front().footprint > largest_cached_bytes;
    } else if (has_rows()) {
      const int team = team_across_rows();
      if (team >= largest_team_across) schedule_.threads = target_.most_threads;
      schedule_.team = std::min(team, schedule_.threads);
      if (nest_.copies > 1) fit_block_to_copy();
    } else if (transposes_) {
      share_transposition();
    } else if (!grid().empty()) {
      share_map();
    }
  }

  /// A block takes rows of one copy alone, which may have few.
  void fit_block_to_copy() {
    std::int64_t threads = schedule_.team;
    for (const Dimension& dimension : grid()) threads *= typical(dimension.steps());
    schedule_.threads = power_at_least(std::max<std::int64_t>(threads, subgroup_size), schedule_.threads);
  }

  /// Each team has lines of its own, and a processor should have room for several blocks.
  void fit_lines(std::int64_t bytes, std::int64_t most_teams) {
    const std::int64_t lines = std::max<std::int64_t>(target_.local_bytes / 2 / bytes, 1);
    const auto teams = static_cast<int>(std::bit_floor<std::uint64_t>(std::min(lines, most_teams)));
    schedule_.team = std::max(schedule_.team, subgroup_size / teams);
    schedule_.threads = std::min(schedule_.threads, teams * schedule_.team);
  }

  /// Whether a small kernel gives each of its rows enough threads to be through it in a step. Along rows, those
  /// with masks or ragged ends are not worth the further kernels.
  bool spreads_rows() const {
    const bool is_ragged = longest_row() > longest_short_row && longest_row() % row_lanes() != 0;
    return is_small() && !grid().empty() && (!schedule_.along_rows || (survey_.indices.empty() && !is_ragged));
  }

  /// There are just three sizes, so that one kernel serves many shapes.
  int spread_team() const {
    const std::int64_t room = target_.processors * threads_per_processor / grid_steps();
    const std::int64_t shares = row_vectors() / (row_lanes() == 1 ? 2 : 1);
    int team = subgroup_size;
    while (4 * team <= std::min<std::int64_t>(room, target_.most_threads) && 3 * team <= 2 * shares) team *= 4;
    return team;
  }

  int most_threads_inside(const Dimension& dimension, int team) const override {
    return spreads_rows() ? power_at_least(dimension.usual_steps(), team)
                          : Scheduler::most_threads_inside(dimension, team);
  }

  int block_threads() const { return std::min(usual_block_threads, target_.most_threads); }
  bool fills_machine(int team) const {
    return grid_steps() * nest_.copies * team >= target_.processors * threads_per_processor;
  }
  std::int64_t row_vectors() const { return ir::ceil_div(longest_row(), row_lanes()); }

  /// The large tensors that are read along a row.
  int heavy_loads() const {
    std::set<int> loads;
    for (const Touch& touch : survey_.touches) {
      if (!touch.is_store && touch.in_row && survey_.is_heavy(touch)) loads.insert(touch.argument);
    }
    return static_cast<int>(loads.size());
  }

  /// Those that hold one vector of each of them.
  int registers_per_vector() const {
    return std::max(heavy_loads(), 1) * row_lanes() * std::max(survey_.widest / 4, 1);
  }

  /// Fewer for each thread leave room for more threads, but a block has only so many.
  int held_vectors() const {
    const int usual = row_lanes() == 1 ? 2 * usual_held_vectors : usual_held_vectors;
    const auto affordable = static_cast<int>(std::bit_floor<unsigned>(most_held_registers / registers_per_vector()));
    const int needed = power_at_least(ir::ceil_div(row_vectors(), target_.most_threads), 2 * usual_held_vectors);
    return std::max(std::min(usual, std::max(affordable, 1)), std::min(needed, affordable));
  }

  /// A row that is passed over several times stays in registers if it fits, unless loops could skip masked parts of it.
  bool holds_rows() const {
    return survey_.row_loops.size() > 1 && !nest_.scan && survey_.indices.empty() && longest_row() % row_lanes() == 0 &&
           has_flat_rows() && row_vectors() <= std::int64_t{held_vectors()} * target_.most_threads &&
           room_to_unroll(survey_, row_lanes(), 1) >= 2;
  }

  bool has_flat_rows() const {
    return std::ranges::all_of(survey_.row_loops,
                               [&](const std::vector<int>& loop) { return dimensions_of(loop, survey_).size() <= 1; });
  }

  /// The vectors in a row that masks leave to its longest pass, on average.
  double working_vectors() const {
    const bool passes_over_all = survey_.reductions.empty() || (!nest_.row_axes.empty() && is_true(nest_.active));
    double longest = passes_over_all ? static_cast<double>(longest_row()) : 0;
    for (const ir::Definition& reduction : survey_.reductions) {
      const auto rows = estimate(ir::element_count(reduction.shape()));
      longest = std::max(longest, working_zone(reduction).volume() / rows);
    }
    return longest / row_lanes();
  }

  bool rereads_long_rows() const {
    return survey_.row_loops.size() > 1 && !holds_rows() && row_vectors() > block_threads() * most_reread_vectors;
  }

  int team_along_rows() const {
    if (longest_row() <= Indexer::largest_fixed) return power_at_least(row_vectors(), subgroup_size);
    const int to_hold =
        holds_rows() ? power_at_least(ir::ceil_div(row_vectors(), held_vectors()), target_.most_threads) : 1;
    if (spreads_rows()) return std::max(spread_team(), to_hold);
    if (holds_rows())
      return std::max(to_hold, row_lanes() == 1 ? subgroup_size : power_at_least(row_vectors(), subgroup_size / 2));
    if (row_lanes() == 1 && is_small()) return row_vectors() > 4 * subgroup_size ? block_threads() : subgroup_size;
    // Rows that share a thread have as many loads under way.
    const bool has_many_rows = fills_machine(subgroup_size * std::min(schedule_.grid.points(), 4));
    if (fills_machine(subgroup_size) && schedule_.grid.points() > 4)
      return 8;  // A tile of a product has many sums to combine.
    // One pass over a short row needs two vectors from each thread to keep memory busy.
    if (has_many_rows && survey_.row_loops.size() == 1 && !nest_.scan && row_vectors() <= subgroup_size)
      return std::max(power_at_least(row_vectors() / 2, subgroup_size), cache_line_bytes / target_.vector_bytes);
    // Threads that a mask leaves idle still do their arithmetic, so each gets a few vectors of what it leaves.
    if (has_many_rows && survey_.row_loops.size() > 1 &&
        working_vectors() < 0.75 * static_cast<double>(row_vectors())) {
      const auto shares = static_cast<std::uint64_t>(working_vectors() / usual_held_vectors);
      return static_cast<int>(std::clamp<std::uint64_t>(std::bit_floor(shares), subgroup_size, target_.most_threads));
    }
    // A processor that has two blocks can load for one while the other combines its results, if its cache holds both.
    if (rereads_long_rows()) return std::min((heavy_loads() > 1 ? 4 : 2) * block_threads(), target_.most_threads);
    const bool is_long = row_vectors() > (has_many_rows && survey_.row_loops.size() == 1 ? 512 : 256);
    if (grid().empty() && !nest_.scan) return target_.most_threads;
    return is_long || grid().empty() ? block_threads() : subgroup_size;
  }

  int team_across_rows() const {
    if (nest_.scan || survey_.is_ordered || fills_machine(1)) return 1;
    if (spreads_rows() && grid_steps() <= target_.processors / 2 && longest_row() > 2 * largest_team_across)
      return 2 * largest_team_across;
    const bool is_starved =
        grid().back().lanes == 1 && !fills_machine(largest_team_across) && longest_row() > 2 * longest_short_row;
    if (is_starved) return largest_team_across;
    if (longest_row() > Indexer::largest_fixed) {
      if (points() < fewest_points_of_large) return usual_team_across;
      // With a smaller one, the columns under way would leave the cache before their next pass.
      if (rereads_columns()) return usual_team_across / 2;
      // A small team reads wider strips. With little to compute, a third of the threads keep memory busy.
      constexpr int small_team = 8;
      constexpr int most_nodes_of_light = 24;
      return fills_machine(small_team * (survey_.nodes <= most_nodes_of_light ? 3 : 1)) ? small_team
                                                                                        : usual_team_across;
    }
    // Scattered elements come soonest when all are asked for at once.
    if (is_scattered()) return power_at_least(longest_row(), Indexer::largest_fixed);
    return power_at_least(longest_row() / 2 / grid().back().lanes, usual_team_across);
  }

  /// A subgroup covers whole memory sectors in both directions, so no shared memory is needed.
  void share_transposition() {
    Dimension& last = grid().back();
    Dimension& across = grid()[grid().size() - 2];
    const int for_vectors = nest_.mirror ? 16 : last.aligned ? 8 : 4;
    last.threads = threads_along(last, std::min(last.lanes == 1 ? subgroup_size : for_vectors, block_threads()));
    across.threads = threads_along(across, block_threads() / last.threads);
  }

  /// Whether what all rows of a map share, such as the scales of channels, is more to load than the rest.
  bool reads_mostly_per_column() const {
    if (grid().size() < 2 || grid()[grid().size() - 2].is_fixed() || grid().back().aligned) return false;
    int balance = 0;
    for (const Touch& touch : survey_.touches) {
      if (touch.moves_with(grid().back().variables))
        balance += touch.moves_with(grid()[grid().size() - 2].variables) ? -touch.bytes : touch.bytes;
    }
    return balance > 0;
  }

  void share_map() {
    Dimension& last = grid().back();
    const bool has_many_lanes = last.lanes > 4;
    // Skipping the masks pays where there are many of them to a vector, and whole subgroups go the same way.
    if (has_many_lanes && last.usual_extent() >= 2048) schedule_.grid.splitting = Splitting::always;
    if (grid().size() == 1) last.threads = block_threads();
    if (is_small()) return;
    if (last.lanes == 1 && is_mostly_unaligned()) {
      last.interleaves = true;
      schedule_.grid.splitting = Splitting::always;
      const bool takes_rows = grid().size() > 1 && !grid()[grid().size() - 2].is_fixed();
      if (!takes_rows && grid().size() > 1) last.threads = subgroup_size;
      (takes_rows ? grid()[grid().size() - 2] : last).unroll = std::min(4, room_to_unroll(survey_, 1, 1));
      return;
    }

    if (schedule_.grid.points() == 1 && reads_mostly_per_column()) {
      last.lanes = std::min(last.lanes, 8);
      grid()[grid().size() - 2].unroll = std::min(4, 2 * room_to_unroll(survey_, last.lanes, 1));
      return;
    }

    // With nothing large to wait for, threads end faster than they can be started.
    const auto is_heavy_load = [&](const Touch& touch) { return !touch.is_store && survey_.is_heavy(touch); };
    const bool has_heavy_load = std::ranges::any_of(survey_.touches, is_heavy_load);
    const bool doubles = (has_many_lanes && !last.aligned) || !has_heavy_load;
    Dimension& doubled = grid().size() > 1 ? grid()[grid().size() - 2] : last;
    if (doubles && schedule_.grid.points() == 1 && (divides(2, doubled.extent) || !doubled.is_fixed()))
      doubled.unroll = 2;
    // Each trip to memory for a small operand interrupts the stores.
    if (!has_heavy_load) schedule_.prefetch = cache_line_bytes;
  }

  void shape_row(Sweep& sweep, const Survey& swept, bool scans) const override {
    sweep.splitting = scans && schedule_.team > 1 ? Splitting::never : Splitting::to_skip;
    // Where there is little else to do for a term, its masks would be most of the work.
    constexpr int most_nodes_of_plain_term = 40;
    if (!schedule_.along_rows && !scans && points() >= fewest_points_of_large && nest_.at_terms.empty() &&
        swept.nodes <= most_nodes_of_plain_term && !sweep.dimensions.back().is_fixed())
      sweep.splitting = Splitting::always;
    // Several rows at once share their loads only if they all start at the same place.
    if (!schedule_.along_rows || schedule_.grid.points() > 1) return;
    Dimension& inner = sweep.dimensions.back();
    align(inner, swept);
    inner.interleaves = true;
    // A kernel that stores no scan has only these loads to keep memory busy with.
    if (scans && !survey_.scans.empty() && !nest_.scan && !survey_.is_ordered && !inner.is_fixed())
      inner.unroll = power_at_least(inner.usual_steps(), usual_held_vectors);
    if (scans || inner.is_fixed()) return;
    // A thread holds no more vectors than the row has for it.
    inner.unroll = holds_rows()          ? power_at_least(upper_bound(inner.steps()), held_vectors())
                   : rereads_long_rows() ? 4

                                         : 2;
    inner.is_one_step = holds_rows() && surely(inner.steps() == 1);
    sweep.has_ragged_ends = inner.aligned && survey_.row_loops.size() > 1 && survey_.indices.empty();
    if (sweep.has_ragged_ends) sweep.splitting = Splitting::always;
  }
};

}  // namespace

Schedule schedule_for_gpu(const Nest& nest, const Target& target) { return GpuScheduler(nest, target).choose(); }

}  // namespace tensorc::compiler
