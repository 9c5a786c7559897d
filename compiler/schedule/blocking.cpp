#include "compiler/schedule/blocking.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <ranges>
#include <span>
#include <tuple>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/product.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/schedule/box_cost.hpp"
#include "ir/layout.hpp"
#include "ir/loop/kernel.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

/// The sums are plain, so they are kept as short as those of other generated products.
constexpr std::int64_t longest_staged_sum = 2048;
/// With fewer results for each processor, threads have to share a sum.
constexpr std::int64_t fewest_staged_results = 1024;
constexpr std::int64_t fewest_staged_reads = 8;
constexpr int fewest_block_threads = 64;
constexpr int most_block_threads = 256;
constexpr int most_tile_bytes = 384;
/// The sides of a thread's tile, and the lengths of a slice, with the likeliest first.
constexpr std::array tile_sides{4, 12, 8, 6, 7, 5, 3, 2};
constexpr std::array slice_lengths{12, 8, 16, 24, 40};
/// The most of a side's boxes that may lie beyond its end.
constexpr double most_overhang = 0.15;

std::optional<StagedFactor> staged_factor(const ir::Scalar& value, const Nest& nest, const Survey& survey) {
  const Touch* heaviest = nullptr;
  for (const ir::Scalar& node : ir::nodes_of(value)) {
    if (!ir::is_read(node)) continue;
    const auto stored = nest.stored.find(node.tensor());
    if (node.op() != ir::Op::load || stored == nest.stored.end()) return std::nullopt;
    const ir::Index offset = stored->second.offset_of(node.subscripts());
    for (const Touch& touch : survey.touches) {
      if (!touch.is_store && touch.offset == offset && (heaviest == nullptr || touch.footprint > heaviest->footprint))
        heaviest = &touch;
    }
  }
  if (heaviest == nullptr) return std::nullopt;
  return StagedFactor{value, *heaviest};
}

/// The one thing that a nest reads and does not find in memory, if that is a plain load.
std::optional<ir::Scalar> sole_computed_load(const Nest& nest) {
  std::vector<ir::Scalar> computed = ir::nodes_of(nest.value);
  std::erase_if(computed,
                [&](const ir::Scalar& node) { return !ir::is_read(node) || nest.stored.contains(node.tensor()); });
  if (computed.size() != 1 || computed[0].op() != ir::Op::load || !is_true(within_bounds(computed[0])))
    return std::nullopt;
  return computed[0];
}

/// Neighbouring threads follow the result. Blocks that share a sector of any large tensor run at the same time.
void order_grid(Blocking& blocking, const Survey& survey) {
  std::vector<Dimension>& grid = blocking.grid.dimensions;
  const Touch& store = survey.touches.front();
  const auto nearest = [&](const Dimension& dimension) {
    std::int64_t least = std::numeric_limits<std::int64_t>::max();
    for (const Touch* touch :
         {&std::as_const(blocking).factors[0].load, &std::as_const(blocking).factors[1].load, &store}) {
      if (survey.is_heavy(*touch) && touch->moves_with(dimension.variables))
        least = std::min(least, stride_along(dimension, *touch));
    }
    return least;
  };
  std::ranges::stable_sort(grid.begin(), grid.end() - 1, std::greater(), nearest);
}

/// The grid is in the result's order.
bool is_permuted(const Blocking& blocking, const Survey& survey) {
  const std::vector<Dimension>& grid = blocking.grid.dimensions;
  for (const int own : {0, 1}) {
    const StagedFactor& factor = blocking.factors[own];
    bool is_innermost = true;
    for (const Dimension& dimension : std::views::reverse(grid)) {
      if (!factor.uses(dimension)) continue;
      const bool is_batch = blocking.factors[1 - own].uses(dimension);
      if ((is_batch || !is_innermost) && survey.is_heavy(factor.load) && stride_along(dimension, factor.load) == 1)
        return true;
      is_innermost = is_innermost && is_batch;
    }
  }
  return false;
}

/// The numbers of threads that cover a side in few steps and equal ones, or else are round, and leave little over.
std::vector<int> even_shares(const BoxSide& side) {
  constexpr int few_steps = 6;
  const std::int64_t tiles = ir::ceil_div(side.extent, side.tile());
  std::vector<int> shares;
  for (int share = 1; share <= std::min<std::int64_t>(tiles, most_block_threads); ++share) {
    const std::int64_t steps = ir::ceil_div(tiles, share);
    const bool is_round = std::has_single_bit<unsigned>(share) || (tiles % share == 0 && tiles <= most_block_threads);
    if ((steps <= few_steps ? ir::ceil_div(tiles, steps) == share : is_round) &&
        static_cast<double>(steps * share - tiles) <= most_overhang * static_cast<double>(tiles))
      shares.push_back(share);
  }
  return shares;
}

std::vector<BoxSide> box_sides(const Blocking& blocking, const Touch& store) {
  std::vector<BoxSide> sides;
  for (const Dimension& dimension : blocking.sides()) {
    const auto& [left, right] = blocking.factors;
    sides.push_back(
        {dimension.extent,
         {left.uses(dimension), right.uses(dimension), sides.size() < blocking.grid.dimensions.size()},
         {stride_along(dimension, left.load), stride_along(dimension, right.load), stride_along(dimension, store)}});
  }
  return sides;
}

/// Tries tiles, then threads, and then slices, but goes on only with what comes near the best so far.
class BoxSearch {
 public:
  /// With `enough` seconds, it looks for anything that takes less.
  BoxSearch(const Blocking& blocking, const Touch& store, const Target& target, std::optional<double> enough)
      : target_(target),
        word_(size_of(ir::compute_type(blocking.product.dtype()))),
        last_(static_cast<int>(blocking.grid.dimensions.size()) - 1),
        sides_(box_sides(blocking, store)),
        cost_(sides_, {blocking.factors[0].load.bytes, blocking.factors[1].load.bytes, store.bytes}, word_, target),
        best_seconds_(enough.value_or(std::numeric_limits<double>::infinity())),
        takes_any_(enough.has_value()) {
    sides_[last_].lanes = aligned_lanes(blocking.grid.dimensions.back(), store, target.vector_bytes / word_);
  }

  /// Empty if there is none.
  std::vector<BoxSide> run() && {
    try_tiles(0);
    return std::move(best_);
  }

 private:
  /// In each factor, a tile extends along one of the innermost sides that the other lacks.
  void try_tiles(int factor) {
    if (factor == BoxSide::result) return try_tile();
    int tried = 0;
    for (int n = last_; n >= 0 && tried < 2; --n) {
      BoxSide& side = sides_[n];
      if (!side.is_in[factor] || side.is_in[1 - factor]) continue;
      for (const int tile : tile_sides) {
        const auto over = static_cast<double>(ir::round_up(side.extent, tile) - side.extent);
        if (tile % (n == last_ ? side.lanes : 2) != 0 ||
            over > std::max(most_overhang * static_cast<double>(side.extent), 1.0))
          continue;
        side.unroll = tile / side.lanes;
        try_tiles(factor + 1);
      }
      side.unroll = 1;
      tried += n == last_ ? 2 : 1;
    }
    if (tried == 0) try_tiles(factor + 1);
  }

  void try_tile() {
    int bytes = word_;
    for (const BoxSide& side : std::span(sides_).first(last_ + 1)) bytes *= side.tile();
    if (bytes > most_tile_bytes || (takes_any_ && !best_.empty())) return;
    shares_.clear();
    std::ranges::transform(std::span(sides_).first(last_ + 1), std::back_inserter(shares_), even_shares);
    try_threads(last_, 1);
  }

  /// Only the innermost few sides get threads, or more if those are short.
  void try_threads(int side, int threads) {
    constexpr int usual_sides = 4;
    const int fewest = std::min(fewest_block_threads, target_.most_threads / 4);
    if (threads >= fewest && (side < 0 || last_ - side >= usual_sides)) return try_slices(threads);
    if (side < 0) return;
    for (const int share : shares_[side]) {
      if (threads * share > std::min(most_block_threads, target_.most_threads)) break;
      sides_[side].threads = share;
      try_threads(side - 1, threads * share);
    }
    sides_[side].threads = 1;
  }

  void try_slices(int threads) {
    constexpr double hopeless = 1.2;
    const bool leaves_lanes_idle =
        static_cast<double>(ir::round_up(threads, ir::loop::subgroup_size)) > (1 + most_overhang) * threads;
    if (leaves_lanes_idle && !best_.empty()) return;
    for (const int length : slice_lengths) {
      cut_sum(length);
      const double seconds = cost_.seconds(sides_);
      if (seconds < best_seconds_) std::tie(best_seconds_, best_) = std::tie(seconds, sides_);
      const bool may_fit_shorter = std::isinf(seconds) && length == slice_lengths.front();
      if (seconds >= hopeless * best_seconds_ && !may_fit_shorter) return;
    }
  }

  /// Into equal slices of up to `room` terms, which are whole vectors where the sum is.
  void cut_sum(int room) {
    constexpr int vector = 4;
    for (BoxSide& side : std::views::reverse(std::span(sides_).subspan(last_ + 1))) {
      const int grain = side.extent % vector == 0 && room >= vector ? vector : 1;
      const std::int64_t slices = ir::ceil_div(side.extent, room - room % grain);
      side.unroll = static_cast<int>(ir::round_up(ir::ceil_div(side.extent, slices), grain));
      room /= side.unroll;
    }
  }

  const Target& target_;
  int word_;  ///< The bytes of a sum.
  int last_;  ///< Of the grid's sides.
  std::vector<BoxSide> sides_;
  BoxCost cost_;
  std::vector<std::vector<int>> shares_;  ///< The threads that each side may have, with the present tile.
  std::vector<BoxSide> best_;
  double best_seconds_;
  bool takes_any_;
};

}  // namespace

bool StagedFactor::uses(const Dimension& dimension) const {
  return std::ranges::any_of(dimension.variables, [&](int variable) { return value.uses(variable); });
}

int Blocking::threads() const {
  int count = 1;
  for (const Dimension& dimension : grid.dimensions) count *= dimension.threads;
  return count;
}

std::vector<Dimension> Blocking::sides() const {
  std::vector<Dimension> all = grid.dimensions;
  all.insert(all.end(), sum.dimensions.begin(), sum.dimensions.end());
  return all;
}

int aligned_lanes(const Dimension& dimension, const Touch& touch, int most) {
  if (!touch.is_aligned || !touch.offset.is_linear() || touch.step(dimension.variables.back()) != 1) return 1;
  return static_cast<int>(
      std::gcd(std::gcd(start_of(dimension, touch).common_factor(), constant_divisor(dimension.extent)), most));
}

std::optional<Blocking> product_in(const Nest& nest, const Survey& survey) {
  if (!nest.row_axes.empty() || nest.scan || nest.mirror || !is_true(nest.active) || ir::element_count(nest.shape) < 2)
    return std::nullopt;
  const std::optional<ir::Scalar> load = sole_computed_load(nest);
  const std::optional<Product> product = load ? as_product(load->tensor()) : std::nullopt;
  if (!load || !product || !product->zone.is_whole() || product->zone.is_symbolic() || !ir::is_float(load->dtype()) ||
      product->inner.empty() || product->extent(product->inner) > longest_staged_sum ||
      ir::element_count(load->tensor().reduced()) == 0)
    return std::nullopt;

  std::vector<ir::Index> point(load->subscripts().begin(), load->subscripts().end());
  std::ranges::copy(ir::axes_of(load->tensor().reduced(), survey.given), std::back_inserter(point));
  const std::optional<StagedFactor> left = staged_factor(ir::substitute(product->left, point), nest, survey);
  const std::optional<StagedFactor> right = staged_factor(ir::substitute(product->right, point), nest, survey);
  if (!left || !right) return std::nullopt;

  const VariableSet axes = first_variables(nest.shape.size());
  Blocking blocking{*load,
                    {*left, *right},
                    survey.extents,
                    {dimensions_of(members_of(axes), survey), Splitting::never},
                    {dimensions_of(members_of(first_variables(survey.extents.size()) & ~axes), survey)}};
  std::ranges::stable_sort(blocking.grid.dimensions, std::greater(),
                           [&](const Dimension& dimension) { return stride_along(dimension, survey.touches.front()); });
  blocking.is_permuted = is_permuted(blocking, survey);
  const auto [shorter, longer] = std::minmax({product->extent(product->rows), product->extent(product->columns)});
  blocking.is_thin = shorter < fewest_staged_reads || longer <= 2 * fewest_staged_reads;
  const auto is_in_both = [&](const Dimension& summed) { return left->uses(summed) && right->uses(summed); };
  if (!std::ranges::all_of(blocking.sum.dimensions, is_in_both)) return std::nullopt;
  order_grid(blocking, survey);
  return blocking;
}

std::optional<Blocking> stageable_product(const Nest& nest, const Survey& survey, const Target& target) {
  if (!target.is_gpu() || nest.values() != nest.value ||
      likely(ir::element_count(nest.shape) < fewest_staged_results * target.processors))
    return std::nullopt;
  std::optional<Blocking> blocking = product_in(nest, survey);
  return blocking && blocking->is_thin && !blocking->is_permuted ? std::nullopt : blocking;
}

bool can_take_less(const Blocking& blocking, const Survey& survey, const Target& target, double seconds) {
  // The search is spared where the arithmetic alone would take too long.
  constexpr double best_share_of_peak = 0.7;
  return 2 * points_in(blocking.extents) / (best_share_of_peak * target.peak_flops(sizeof(float))) < seconds &&
         !BoxSearch(blocking, survey.touches.front(), target, seconds).run().empty();
}

bool cut_into_boxes(Blocking& blocking, const Survey& survey, const Target& target) {
  const std::vector<BoxSide> best = BoxSearch(blocking, survey.touches.front(), target, std::nullopt).run();
  if (best.empty()) return false;
  auto side = best.begin();
  for (Sweep* sweep : {&blocking.grid, &blocking.sum}) {
    for (Dimension& dimension : sweep->dimensions) {
      dimension.lanes = side->lanes;
      dimension.unroll = side->unroll;
      dimension.threads = side++->threads;
    }
  }
  blocking.grid.dimensions.back().interleaves = true;
  return true;
}

}  // namespace tensorc::compiler
