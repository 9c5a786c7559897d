#include "compiler/schedule/schedule.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "compiler/schedule/indexer.hpp"
#include "ir/layout.hpp"

namespace tensorc::compiler {
namespace {

constexpr int cache_line = 64;
constexpr int block_threads = 256;
constexpr int most_threads = 1024;
constexpr int most_nodes = 1024;
/// The vectors of a row that one thread keeps in registers.
constexpr int held_vectors = 4;
/// The threads that keep one multiprocessor's memory requests flowing.
constexpr std::int64_t threads_per_processor = 1024;
/// Large processors report the sum of caches of which one core reaches only its own.
constexpr std::int64_t largest_reachable_cache = 32 << 20;
/// The work in a CPU task, in bytes moved: enough to hide the cost of handing it out.
constexpr double task_bytes = 256 << 10;

int power_at_least(std::int64_t count, int most) {
  return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil<std::uint64_t>(count), most));
}

/// Up to `most` threads, and fewer only where the kernel is made for a short extent anyway.
int threads_along(const Dimension& dimension, int most) {
  return dimension.is_fixed() ? power_at_least(dimension.steps(), most) : most;
}

std::int64_t steps_of(const std::vector<Dimension>& dimensions) {
  std::int64_t steps = 1;
  for (const Dimension& dimension : dimensions) steps *= dimension.steps();
  return steps;
}

/// Where a touch is at the start of a dimension.
ir::Index start_of(const Touch& touch, const Dimension& dimension) {
  ir::Index start = touch.offset;
  for (const int variable : dimension.variables) start = start.substitute(variable, 0);
  return start;
}

/// The dimension that is cheapest to put lanes on.
struct LaneChoice {
  int dimension = -1;
  double cost = std::numeric_limits<double>::infinity();
};

class Scheduler {
 public:
  Scheduler(const Nest& nest, const Target& target)
      : nest_(nest), target_(target), survey_(survey_kernel(nest, target)) {}

  Schedule choose() && {
    std::vector<int> axes(nest_.shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::erase_if(axes, [&](int axis) { return std::ranges::count(nest_.row_axes, axis) > 0; });
    grid() = dimensions_of(axes, survey_);

    const LaneChoice across = cheapest_lanes(grid(), survey_, [](const Touch&) { return true; });
    schedule_.along_rows = has_rows() && cost_along_rows() < across.cost;
    if (!schedule_.along_rows && !grid().empty()) {
      // Scattered elements come soonest to a GPU when neighbouring threads ask for the nearest ones.
      const bool gathers =
          target_.is_gpu() && std::ranges::any_of(survey_.touches, [&](const Touch& t) { return is_scattered(t); });
      // And a few rows are better spread over many of its threads.
      const bool is_small = target_.is_gpu() && has_rows() && std::ranges::all_of(grid(), &Dimension::is_fixed) &&
                            steps_of(grid()) <= 1 << 14;
      vectorize(grid(), across.dimension, gathers || is_small ? 1 : lanes(survey_), survey_);
    }
    if (has_rows()) {
      tile_rows();
    } else if (!grid().empty()) {
      tile_map();
    }

    if (target_.is_gpu()) {
      size_blocks();
    } else {
      size_tasks();
    }
    schedule_.row = row_sweep(nest_.row_axes, survey_, nest_.scans);
    for (const ir::Definition& reduction : survey_.reductions) {
      const Survey survey = survey_reduction(reduction, nest_, target_);
      schedule_.reductions.emplace(reduction, row_sweep(reduced_variables(reduction), survey, false));
    }
    schedule_.streams = streams();
    schedule_.prefetch = prefetch();
    return std::move(schedule_);
  }

 private:
  std::vector<Dimension>& grid() { return schedule_.grid.dimensions; }
  int grid_lanes() const { return schedule_.grid.dimensions.back().lanes; }
  bool has_rows() const { return !survey_.row_loops.empty(); }

  std::int64_t longest_row() const {
    std::int64_t longest = 1;
    for (const std::vector<int>& loop : survey_.row_loops) {
      std::int64_t length = 1;
      for (const int variable : loop) length *= survey_.extents[variable];
      longest = std::max(longest, length);
    }
    return longest;
  }

  /// How far the code for one vector of `width` lanes can be unrolled before it takes too long to compile.
  int room_to_unroll(const Survey& survey, int width, int points) const {
    const int each = std::max(survey.nodes, 8) * points * (target_.is_gpu() ? width : 4);
    return static_cast<int>(std::bit_floor<unsigned>(std::max(most_nodes / each, 1)));
  }

  /// The lanes that make the narrowest heavy touch a whole access (on a CPU, a whole cache line), within reason.
  int lanes(const Survey& survey) const {
    int narrowest = survey.widest;
    for (const Touch& touch : survey.touches) {
      if (survey.is_heavy(touch)) narrowest = std::min(narrowest, touch.bytes);
    }
    const int access = target_.is_gpu() ? target_.vector_bytes : cache_line;
    return std::max(std::min(access / narrowest, 4 * target_.vector_bytes / survey.widest), 1);
  }

  template <typename Filter>
  LaneChoice cheapest_lanes(const std::vector<Dimension>& dimensions, const Survey& survey,
                            const Filter& counts) const {
    const double wanted = target_.is_gpu() ? 2.0 * lanes(survey) : 0.5 * lanes(survey);
    LaneChoice best;
    for (int n = 0; n < std::ssize(dimensions); ++n) {
      double cost = 1;
      for (const Touch& touch : survey.touches) {
        if (!counts(touch)) continue;
        const std::int64_t step = std::abs(touch.step(dimensions[n].variables.back()));
        const double scattered = touch.is_store ? 12 : 3;
        cost += touch.count * (step <= 1 ? 0.5 + 0.5 * static_cast<double>(step) : scattered);
      }
      // A short dimension leaves lanes idle, though in a map it can take in its neighbours.
      const double idle = std::max(wanted / static_cast<double>(dimensions[n].extent), 1.0);
      cost *= has_rows() ? idle : std::min(idle, 2.0);
      if (cost <= best.cost) best = {n, cost};
    }
    return best;
  }

  double cost_along_rows() const {
    constexpr double cost_of_combining_lanes = 16;
    const double rows = static_cast<double>(ir::element_count(nest_.shape)) / static_cast<double>(row_length());
    double cost = 0;
    for (const std::vector<int>& loop : survey_.row_loops) {
      const auto in_loop = [&](const Touch& touch) {
        return std::ranges::any_of(loop, [&](int variable) { return touch.offset.uses(variable); });
      };
      const LaneChoice choice = cheapest_lanes(dimensions_of(loop, survey_), survey_, in_loop);
      cost += (choice.dimension < 0 ? 0 : choice.cost) + rows * cost_of_combining_lanes;
    }
    return std::min(cost, std::numeric_limits<double>::max());
  }

  std::int64_t row_length() const {
    std::int64_t length = 1;
    for (const int axis : nest_.row_axes) length *= nest_.shape[axis];
    return length;
  }

  int rows_per_transposition(const Survey& survey, const Dimension& rows) const {
    int narrowest = 16;
    for (const Touch& touch : survey.touches) narrowest = std::min(narrowest, touch.bytes);
    const int count = std::clamp(target_.vector_bytes / narrowest, 1, 8);
    return static_cast<int>(std::min<std::uint64_t>(count, std::bit_floor<std::uint64_t>(rows.extent)));
  }

  /// Starts each run where the store is aligned; or, if there is none, where all heavy loads are. The order of a sum
  /// thus never depends on which of its factors comes first, and a symmetric product stays exactly so.
  static void align(Dimension& dimension, const Survey& survey) {
    if (dimension.extent < std::int64_t{4} * dimension.lanes) return;
    std::optional<ir::Index> common;
    for (const Touch& touch : survey.touches) {
      if (!touch.offset.uses(dimension.variables.back()) || (!touch.is_store && !survey.is_heavy(touch))) continue;
      const ir::Index start = start_of(touch, dimension);
      const bool is_run = touch.offset.is_linear() && touch.step(dimension.variables.back()) == 1;
      const bool is_known = start.terms().empty() || start.terms().back().atom->id < survey.given;
      if (!is_run || !is_known || !touch.is_aligned || (common && start != *common)) return;
      common = start;
      if (touch.is_store) break;
    }
    if (common && common->common_factor() % dimension.lanes != 0) dimension.aligned = common;
  }

  /// Whether all that is stored lies in aligned vectors along the last dimension.
  bool takes_vectors() {
    const Touch& store = survey_.touches.front();
    return store.is_aligned && start_of(store, grid().back()).common_factor() % grid().back().lanes == 0;
  }

  /// The heaviest load, if it runs through the outer dimensions in another order than the store.
  const Touch* permuted_load() {
    const Touch* heaviest = nullptr;
    for (const Touch& touch : survey_.touches) {
      if (!touch.is_store && (heaviest == nullptr || touch.footprint > heaviest->footprint)) heaviest = &touch;
    }
    if (heaviest == nullptr || nest_.mirror || heaviest->footprint < survey_.touches.front().footprint / 2)
      return nullptr;
    const auto step = [&](const Dimension& dimension) { return std::abs(heaviest->step(dimension.variables.back())); };
    return std::ranges::is_sorted(grid(), std::greater(), step) ? nullptr : heaviest;
  }

  /// A CPU that streams its stores can scatter them for free, so its loops follow the load. A GPU needs long runs on
  /// both sides: the load's next dimension comes in where its run would otherwise be short.
  void follow(const Touch& load) {
    const auto step = [&](const Dimension& dimension) { return std::abs(load.step(dimension.variables.back())); };
    const auto outer_end = grid().end() - (transposes_ ? 2 : 1);
    if (streams()) {
      std::ranges::stable_sort(grid().begin(), outer_end, std::greater(), step);
    } else if (target_.is_gpu() && grid().begin() != outer_end && outer_end->extent * load.bytes <= 4 * cache_line) {
      const auto next = std::ranges::min_element(grid().begin(), outer_end, {}, step);
      if (!transposes_) next->unroll = power_at_least(next->extent, 2);
      std::rotate(next, next + 1, outer_end - (!transposes_ && next + 1 != outer_end ? 1 : 0));
    }
  }

  void tile_map() {
    const Touch* permuted = permuted_load();
    if (const std::optional<int> rows = transposed_dimension(grid(), survey_)) {
      std::rotate(grid().begin() + *rows, grid().begin() + *rows + 1, grid().end() - 1);
      Dimension& across = grid()[grid().size() - 2];
      across.unroll = std::min(rows_per_transposition(survey_, across), std::max(room_to_unroll(survey_, 4, 1), 2));
      // A GPU that cannot use vectors needs neighbouring threads at neighbouring elements instead.
      const int most = !target_.is_gpu() ? 16 : takes_vectors() ? 8 : 1;
      grid().back().lanes = std::min(grid().back().lanes, most);
      transposes_ = true;
    } else if (target_.is_gpu() || streams()) {
      align(grid().back(), survey_);
    }
    if (permuted != nullptr) follow(*permuted);
  }

  /// Works on several rows at once where they read the same elements, as those of a product do.
  void tile_rows() {
    if (!nest_.row_axes.empty()) return;
    int unroll = target_.is_gpu() && longest_row() <= 8 ? 2 : 4;
    for (auto dimension = grid().rbegin(); dimension != grid().rend() && unroll > 1; ++dimension) {
      const auto is_shared = [&](const Touch& touch) {
        return touch.in_row && touch.count > 2 * static_cast<double>(ir::element_count(nest_.shape)) &&
               !touch.offset.uses(dimension->variables.back());
      };
      if (room_to_unroll(survey_, lanes(survey_), schedule_.grid.points()) < unroll) return;
      if (dimension->lanes > 1 || dimension->extent < unroll || std::ranges::none_of(survey_.touches, is_shared))
        continue;
      dimension->unroll = unroll;
      unroll = schedule_.along_rows ? unroll / 2 : 1;
    }
  }

  /// A row that is passed over several times stays in registers if it fits, unless loops could skip masked parts of it.
  bool holds_rows(std::int64_t vectors) const {
    const bool is_whole_vectors = longest_row() % lanes(survey_) == 0;
    return survey_.row_loops.size() > 1 && !nest_.scans && survey_.indices.empty() && is_whole_vectors &&
           room_to_unroll(survey_, lanes(survey_), 1) >= 2 && vectors <= std::int64_t{held_vectors} * most_threads;
  }

  void size_teams_along_rows(std::int64_t threads_wanted) {
    constexpr int subgroup = ir::loop::subgroup_size;
    const std::int64_t vectors = ir::ceil_div(longest_row(), lanes(survey_));
    const bool is_crowded = steps_of(grid()) * subgroup >= threads_wanted;
    if (longest_row() <= Indexer::largest_fixed) {
      schedule_.team = power_at_least(vectors, subgroup);
    } else if (holds_rows(vectors)) {
      schedule_.team = std::max(power_at_least(ir::ceil_div(vectors, held_vectors), most_threads), subgroup / 2);

      holds_rows_ = true;
    } else if (schedule_.grid.points() > 4 && is_crowded) {
      schedule_.team = 8;  // A tile of a product has many sums to combine.
    } else {
      schedule_.team = vectors > (is_crowded && survey_.row_loops.size() == 1 ? 512 : 256) ? block_threads : subgroup;
    }
    // Small blocks come and go sooner when rows are of unequal length.
    schedule_.threads = std::max(schedule_.team, block_threads / 2);
  }

  void size_blocks() {
    schedule_.threads = block_threads;
    schedule_.grid.splitting = Splitting::never;
    const std::int64_t wanted = target_.processors * threads_per_processor;
    if (schedule_.along_rows) {
      size_teams_along_rows(wanted);
    } else if (has_rows()) {
      const bool has_enough = nest_.scans || steps_of(grid()) >= wanted;
      schedule_.team = has_enough ? 1
                       : longest_row() > Indexer::largest_fixed
                           ? 32
                           : power_at_least(longest_row() / (2 * grid_lanes()), 32);
    } else if (transposes_) {
      // A subgroup covers whole memory sectors in both directions, so no shared memory is needed.
      Dimension& across = grid()[grid().size() - 2];
      grid().back().threads = threads_along(grid().back(), grid().back().lanes == 1 ? 32 : nest_.mirror ? 16 : 4);
      across.threads = threads_along(across, schedule_.threads / grid().back().threads);
    } else if (!grid().empty()) {
      // Skipping the masks pays where a vector has many lanes, and whole subgroups go the same way.
      const Dimension& last = grid().back();
      if (last.lanes > 4 && last.extent >= 2048) schedule_.grid.splitting = Splitting::always;
      // With nothing large to wait for, threads end faster than they can be started.
      const auto is_heavy_load = [&](const Touch& touch) { return !touch.is_store && survey_.is_heavy(touch); };
      const bool doubles = std::ranges::none_of(survey_.touches, is_heavy_load) || last.lanes > 4;
      Dimension& doubled = grid()[grid().size() > 1 ? grid().size() - 2 : 0];
      if (grid().size() == 1) doubled.threads = schedule_.threads;
      if (doubles && schedule_.grid.points() == 1 && (doubled.extent % 2 == 0 || !doubled.is_fixed()))
        doubled.unroll = 2;
    }
  }

  /// Whether a touch has no neighbours in memory along any variable, so that each element costs a whole access.
  bool is_scattered(const Touch& touch) const {
    for (int variable = 0; variable < std::ssize(survey_.extents); ++variable) {
      if (touch.offset.uses(variable) && std::abs(touch.step(variable)) * touch.bytes < cache_line) return false;
    }
    return survey_.is_heavy(touch) && !touch.offset.is_constant();
  }

  void size_tasks() {
    double work = survey_.operations;
    for (const Touch& touch : survey_.touches) work += touch.count * (is_scattered(touch) ? cache_line : touch.bytes);
    double room = task_bytes * static_cast<double>(steps_of(grid())) / work;
    for (auto dimension = grid().rbegin(); dimension != grid().rend(); ++dimension) {
      std::int64_t most = dimension->steps();
      // A transposition reads as many rows at once as it has columns in a task: few enough for hardware to follow.
      if (transposes_ && dimension == grid().rbegin() && most * dimension->lanes > 48)
        most = std::max(32 / dimension->lanes, 1);
      dimension->task = static_cast<std::int64_t>(std::clamp(room, 1.0, static_cast<double>(most)));
      room /= static_cast<double>(dimension->task);
    }
  }

  /// A result that would push everything out of a CPU's cache is better not read into it first.
  bool streams() const {
    const Touch& store = survey_.touches.front();
    const auto cache = static_cast<double>(std::min(target_.cache_bytes, largest_reachable_cache));
    return !target_.is_gpu() && store.is_aligned && store.footprint >= cache / 2;
  }

  /// Hardware foresees long runs through memory, but not short ones with gaps between them.
  int prefetch() {
    const bool is_large =
        std::ranges::any_of(survey_.touches, [&](const Touch& touch) { return touch.footprint >= 1 << 20; });
    if (target_.is_gpu() || grid().empty() || schedule_.along_rows || !is_large) return 0;
    if (transposes_ || (has_rows() && longest_row() > Indexer::largest_fixed)) return cache_line;
    return grid().back().is_fixed() && !survey_.indices.empty() ? 16 * cache_line : 0;
  }

  Sweep row_sweep(const std::vector<int>& variables, const Survey& survey, bool scans) const {
    Sweep sweep{dimensions_of(variables, survey), target_.is_gpu() ? Splitting::to_skip : Splitting::always};
    if (scans && schedule_.team > 1) sweep.splitting = Splitting::never;
    std::vector<Dimension>& dimensions = sweep.dimensions;
    if (dimensions.empty()) return sweep;
    const bool stores = !survey.touches.empty() && survey.touches.front().is_store;

    if (schedule_.along_rows) {
      // On a CPU, several registers of accumulators hide the latency of each.
      const int points = schedule_.grid.points();
      int wanted = lanes(survey);
      if (!target_.is_gpu() && !stores)
        wanted = std::min(std::clamp(8 / points, 1, 4) * target_.vector_bytes / survey.widest, 64);
      vectorize(dimensions, cheapest_lanes(dimensions, survey, [](const Touch&) { return true; }).dimension, wanted,
                survey);
      // Several rows at once share their loads only if they all start at the same place.
      if (points == 1 && (target_.is_gpu() || (stores && streams()))) align(dimensions.back(), survey);
    }

    int team = schedule_.team;
    for (auto dimension = dimensions.rbegin(); dimension != dimensions.rend(); ++dimension) {
      dimension->threads = dimension + 1 == dimensions.rend() ? team : threads_along(*dimension, team);
      team /= dimension->threads;
    }

    Dimension& inner = dimensions.back();
    if (schedule_.along_rows) {
      if (!target_.is_gpu() || scans || schedule_.grid.points() > 1 || inner.is_fixed()) return sweep;
      inner.unroll = holds_rows_ ? held_vectors : 2;
      inner.is_one_step = holds_rows_ && inner.steps() == 1;

      return sweep;
    }
    const auto is_run = [&](const Touch& touch) { return touch.step(inner.variables.back()) == 1; };
    int unroll = scans && target_.is_gpu() ? 8 : 4;
    // A GPU then reads whole sectors, and a CPU whole cache lines.
    if (schedule_.grid.points() == 1 && std::ranges::any_of(survey.touches, is_run))
      unroll = 2 * rows_per_transposition(survey, inner);
    if (inner.is_fixed() && inner.steps() <= std::max(unroll, 8)) unroll = static_cast<int>(inner.steps());
    inner.unroll = std::min(unroll, room_to_unroll(survey, grid_lanes(), schedule_.grid.points()));
    return sweep;
  }

  const Nest& nest_;
  const Target& target_;
  Survey survey_;
  Schedule schedule_;
  bool transposes_ = false;
  bool holds_rows_ = false;
};

}  // namespace

Schedule choose_schedule(const Nest& nest, const Target& target) { return Scheduler(nest, target).choose(); }

}  // namespace tensorc::compiler
