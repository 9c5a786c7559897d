#include "compiler/schedule/scheduler.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "ir/layout.hpp"

namespace tensorc::compiler {
namespace {

/// Unrolling stops where a tile would be this many nodes of code.
constexpr int most_nodes = 1024;

// For the inner dimension of a row that has several.
constexpr std::int64_t most_steps_of_subgroup = 128;
constexpr int most_threads_along = 256;

// What a touch costs for each lane, if one that is contiguous costs 1.
constexpr double broadcast_cost = 0.5;
constexpr double gather_cost = 3;
constexpr double scatter_cost = 12;
constexpr double cost_of_combining_lanes = 16;
constexpr double cost_of_further_component = 32;  ///< In the same, for each of a tuple's but the first.

double lane_cost(const Touch& touch, const Dimension& dimension) {
  const std::int64_t step = stride_along(dimension, touch);
  if (step <= 1) return step == 0 ? broadcast_cost : 1;
  return touch.is_store ? scatter_cost : gather_cost;
}

}  // namespace

int power_at_least(std::int64_t count, int most) {
  return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil<std::uint64_t>(count), most));
}

int threads_along(const Dimension& dimension, int most) {
  return dimension.is_fixed() ? power_at_least(dimension.usual_steps(), most) : most;
}

Schedule choose_schedule(const Nest& nest, const Target& target) {
  return target.is_gpu() ? schedule_for_gpu(nest, target) : schedule_for_cpu(nest, target);
}

struct Scheduler::LaneChoice {
  int dimension = -1;
  double cost = std::numeric_limits<double>::infinity();
};

Scheduler::Scheduler(const Nest& nest, const Target& target)
    : nest_(nest), target_(target), survey_(survey_kernel(nest, target)) {}

Schedule Scheduler::choose() && {
  if (auto blocking = stageable_product(nest_, survey_, target_);
      blocking && survey_.scans.empty() && cut_into_boxes(*blocking, survey_, target_))
    return {.grid = blocking->grid, .blocking = blocking, .threads = blocking->threads()};

  std::vector<int> axes(nest_.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase_if(axes, [&](int axis) { return std::ranges::count(nest_.row_axes, axis) > 0; });
  grid() = dimensions_of(axes, survey_);

  const LaneChoice across = cheapest_lanes(grid(), survey_);
  schedule_.along_rows = has_rows() && (!survey_.sums_segments || grid().empty()) && cost_along_rows() < across.cost;
  schedule_.along_rows =
      schedule_.along_rows || !nest_.column_sums.empty() || !survey_.scans.empty() || summed_vector();
  if (!schedule_.along_rows && !grid().empty())
    vectorize(grid(), across.dimension, lanes_across(), survey_, fewest_lanes(grid()[across.dimension]));
  if (has_rows()) {
    tile_rows();
  } else if (!grid().empty()) {
    tile_map();
  }
  share_out();

  schedule_.row = row_sweep(nest_.row_axes, survey_, nest_.scan.has_value());
  for (const ir::Definition& reduction : survey_.reductions) {
    const Survey swept = survey_reduction(reduction, nest_, target_);
    const bool is_ordered = reduction.carries_tuple() && !reduction.tuple_combiner().commutes;
    Sweep sweep = row_sweep(reduced_variables(reduction), swept, is_ordered);
    // Much of a combiner folds away where no mask makes its terms' constant components vary.
    const auto is_invariant = [](const ir::Scalar& component) { return component.depth() == 0; };
    if (reduction.carries_tuple() && sweep.splitting == Splitting::to_skip &&
        std::ranges::any_of(ir::components_of(split_term(reduction).value), is_invariant))
      sweep.splitting = Splitting::always;
    schedule_.reductions.emplace(reduction, std::move(sweep));
  }
  schedule_.scans = survey_.scans;
  for (const auto& [scan, row] : survey_.scans)
    schedule_.reductions.emplace(scan, row_sweep({scan.scan_axis()}, survey_reduction(scan, nest_, target_), true));
  return std::move(schedule_);
}

std::int64_t Scheduler::grid_steps() const {
  std::int64_t steps = 1;
  for (const Dimension& dimension : grid()) steps *= dimension.usual_steps();
  return steps;
}

std::int64_t Scheduler::longest_row() const {
  std::int64_t longest = 1;
  for (const std::vector<int>& loop : survey_.row_loops) longest = std::max(longest, survey_.extent_of(loop));
  return longest;
}

int Scheduler::lanes(const Survey& swept) const {
  int narrowest = swept.widest;
  for (const Touch& touch : swept.touches) {
    if (swept.is_heavy(touch)) narrowest = std::min(narrowest, touch.bytes);
  }
  // If a GPU's thread stores two vectors side by side, each store of its subgroup fills only half of every sector.
  for (const Touch& touch : survey_.touches) {
    if (target_.is_gpu() && touch.is_store && survey_.is_heavy(touch))
      narrowest = std::max(narrowest, std::min(touch.bytes, size_of(DType::f32)));
  }
  return std::max(std::min(access_bytes() / narrowest, 4 * target_.vector_bytes / swept.widest), 1);
}

int Scheduler::room_to_unroll(const Survey& swept, int width, int points) const {
  const int each = std::max(swept.nodes, 8) * points * copies_per_vector(width);
  return static_cast<int>(std::bit_floor<unsigned>(std::max(most_nodes / each, 1)));
}

// With a `loop`, only the touches that move along it count.
Scheduler::LaneChoice Scheduler::cheapest_lanes(const std::vector<Dimension>& dimensions, const Survey& swept,
                                                const std::vector<int>* loop) const {
  LaneChoice best;
  for (int n = 0; n < std::ssize(dimensions); ++n) {
    double cost = 1;
    for (const Touch& touch : swept.touches) {
      if (loop == nullptr ? !swept.is_hoisted(touch) : touch.moves_with(*loop))
        cost += touch.count * lane_cost(touch, dimensions[n]);
    }
    // A short dimension leaves lanes idle, though in a map it can take in its neighbours.
    const double idle = std::max(filling_extent(lanes(swept)) / static_cast<double>(dimensions[n].usual_extent()), 1.0);
    cost *= has_rows() ? idle : std::min(idle, 2.0);
    if (cost <= best.cost) best = {n, cost};
  }
  return best;
}

double Scheduler::cost_along_rows() const {
  Size row = 1;
  for (const int axis : nest_.row_axes) row *= nest_.shape[axis];
  const std::int64_t rows = typical(ir::element_count(nest_.shape) / row);
  double cost = 0;
  for (const std::vector<int>& loop : survey_.row_loops) {
    const LaneChoice choice = cheapest_lanes(dimensions_of(loop, survey_), survey_, &loop);
    cost += (choice.dimension < 0 ? 0 : choice.cost) + static_cast<double>(rows) * cost_of_combining_lanes;
  }
  return cost + static_cast<double>(rows) * cost_of_further_component * survey_.components;
}

int Scheduler::rows_per_transposition(const Survey& swept, const Dimension& rows) const {
  int narrowest = 16;
  for (const Touch& touch : swept.touches) narrowest = std::min(narrowest, touch.bytes);
  const int count = std::clamp(target_.vector_bytes / narrowest, 1, 8);
  return static_cast<int>(std::min<std::uint64_t>(count, std::bit_floor<std::uint64_t>(rows.usual_extent())));
}

const Touch* Scheduler::permuted_load() const {
  const Touch* heaviest = nullptr;
  for (const Touch& touch : survey_.touches) {
    if (!touch.is_store && (heaviest == nullptr || touch.footprint > heaviest->footprint)) heaviest = &touch;
  }
  if (heaviest == nullptr || nest_.mirror || heaviest->footprint < survey_.touches.front().footprint / 2)
    return nullptr;
  const auto stride = [&](const Dimension& dimension) { return stride_along(dimension, *heaviest); };
  return std::ranges::is_sorted(grid(), std::greater(), stride) ? nullptr : heaviest;
}

void Scheduler::tile_map() {
  const Touch* permuted = permuted_load();
  if (const std::optional<int> rows = transposed_dimension(grid(), survey_)) {
    std::rotate(grid().begin() + *rows, grid().begin() + *rows + 1, grid().end() - 1);
    Dimension& across = grid()[grid().size() - 2];
    across.unroll = std::min(rows_per_transposition(survey_, across), std::max(room_to_unroll(survey_, 4, 1), 2));
    transposes_ = true;
  }
  shape_map(permuted);
}

std::optional<int> Scheduler::summed_vector() const {
  if (!target_.is_gpu() || !nest_.row_axes.empty() || !survey_.scans.empty() || !survey_.has_inner_reductions ||
      survey_.sums_segments || longest_row() < shortest_sum_of_vectors)
    return std::nullopt;
  const std::vector last{static_cast<int>(nest_.shape.size()) - 1};
  const auto found = std::ranges::find(grid(), last, &Dimension::variables);
  if (found == grid().end() || !found->is_fixed() || !is_small_vector(found->extent)) return std::nullopt;
  return static_cast<int>(found - grid().begin());
}

// Works on several rows at once where they read the same elements, as those of a product do.
void Scheduler::tile_rows() {
  if (!nest_.row_axes.empty() || !survey_.scans.empty()) return;
  if (const std::optional<int> vector = summed_vector()) {
    // Only as the innermost dimension do its points have one mask.
    std::rotate(grid().begin() + *vector, grid().begin() + *vector + 1, grid().end());
    grid().back().unroll = static_cast<int>(grid().back().extent);
    return;
  }
  const auto results = estimate(ir::element_count(nest_.shape));
  int unroll = rows_sharing_loads();
  for (auto dimension = grid().rbegin(); dimension != grid().rend() && unroll > 1; ++dimension) {
    const auto is_shared = [&](const Touch& touch) {
      const auto moves_with = [&](const std::vector<int>& loop) { return touch.moves_with(loop); };
      return touch.in_row && std::ranges::any_of(survey_.row_loops, moves_with) && touch.count > 2 * results &&
             !touch.offset.uses(dimension->variables.back());
    };
    if (room_to_unroll(survey_, lanes(survey_), schedule_.grid.points()) < unroll) return;
    if (dimension->lanes > 1 || dimension->usual_extent() < unroll || std::ranges::none_of(survey_.touches, is_shared))
      continue;
    dimension->unroll = unroll;
    unroll = schedule_.along_rows ? unroll / 2 : 1;
  }
}

int Scheduler::most_threads_inside(const Dimension& dimension, int /*team*/) const {
  return dimension.usual_steps() <= most_steps_of_subgroup ? ir::loop::subgroup_size : most_threads_along;
}

Sweep Scheduler::row_sweep(const std::vector<int>& variables, const Survey& swept, bool scans) const {
  Sweep sweep{dimensions_of(variables, swept)};
  std::vector<Dimension>& dimensions = sweep.dimensions;
  if (dimensions.empty()) return sweep;
  if (schedule_.along_rows)
    vectorize(dimensions, cheapest_lanes(dimensions, swept).dimension, lanes_along(swept), swept);

  int team = schedule_.team;
  for (auto dimension = dimensions.rbegin(); dimension != dimensions.rend(); ++dimension) {
    const int most = scans ? team : most_threads_inside(*dimension, team);
    const int useful = threads_along(*dimension, dimension->is_fixed() ? team : std::min(most, team));
    dimension->threads = dimension + 1 == dimensions.rend() ? team : useful;
    team /= dimension->threads;
  }
  if (!schedule_.along_rows) dimensions.back().unroll = unroll_across(dimensions.back(), swept, scans);
  shape_row(sweep, swept, scans);
  return sweep;
}

// The steps along a row to take at once, when the lanes lie across rows.
int Scheduler::unroll_across(const Dimension& inner, const Survey& swept, bool scans) const {
  // A segment often has just one term. A GPU's thread still asks for the next one with it.
  if (survey_.sums_segments && !scans) return target_.is_gpu() ? 2 : 1;
  int unroll = scans ? 8 : steps_across();
  // What runs along the row is transposed, in runs that are whole sectors on a GPU, and fit the registers of a CPU.
  const auto is_run = [&](const Touch& touch) { return surely(touch.step(inner.variables.back()) == 1); };
  if (schedule_.grid.points() == 1 && std::ranges::any_of(swept.touches, is_run)) {
    unroll = std::min(2 * rows_per_transposition(swept, inner), target_.is_gpu() ? 16 : 8);
  }
  if (inner.is_fixed() && inner.usual_steps() <= std::max(unroll, 8)) unroll = static_cast<int>(inner.usual_steps());
  return std::min(unroll, room_to_unroll(swept, grid().back().lanes, schedule_.grid.points()));
}

}  // namespace tensorc::compiler
