#include "compiler/schedule/box_layout.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>

#include "ir/layout.hpp"
#include "ir/loop/kernel.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

/// What all banks of shared memory give in one cycle.
constexpr int bank_row_bytes = 128;

/// Shares `counts` out among up to `threads`, with as few turns as can be, and else the most threads along the last.
std::pair<std::int64_t, Shape> fewest_turns(std::span<const std::int64_t> counts, std::int64_t threads,
                                            std::int64_t fewest_along_last) {
  if (counts.empty()) return {1, {}};
  std::pair<std::int64_t, Shape> best{std::numeric_limits<std::int64_t>::max(), {}};
  const std::int64_t most = std::min(counts.back(), threads);
  for (std::int64_t share = most; share >= std::min(most, fewest_along_last); --share) {
    const std::int64_t turns = ir::ceil_div(counts.back(), share);
    share = ir::ceil_div(counts.back(), turns);
    auto [outer_turns, shares] = fewest_turns(counts.first(counts.size() - 1), threads / share, 1);
    shares.push_back(share);
    if (outer_turns * turns < best.first) best = {outer_turns * turns, std::move(shares)};
  }
  return best;
}

}  // namespace

BoxLayout::BoxLayout(const Blocking& blocking, const StagedFactor& factor, const Target& target)
    : sides_(blocking.sides()), word_(size_of(ir::compute_type(blocking.product.dtype()))) {
  std::vector<int> own;
  for (int n = static_cast<int>(sides_.size()) - 1; n >= 0; --n) {
    if (factor.uses(sides_[n]) && sides_[n].span() > 1) own.push_back(n);
  }
  std::ranges::stable_sort(own, {}, [&](int n) {
    return std::tuple(n >= std::ssize(blocking.grid.dimensions), sides_[n].lanes == 1, sides_[n].unroll == 1);
  });
  tiled_ = own.front();
  const Dimension& tiled = sides_[tiled_];
  run_ = tiled.interleaves || tiled_ >= std::ssize(blocking.grid.dimensions)
             ? tiled.lanes
             : std::gcd(tiled.unroll, target.vector_bytes / word_);
  share_out(own, factor.load, blocking.threads(), target);

  // The lanes of a vector that is taken apart get an axis of their own, so that neighbouring vectors can be skewed.
  for (const int n : own) {
    const int lanes = n == fetches_.back().side && n != tiled_ ? fetches_.back().lanes : 1;
    if (lanes > 1) axes_.push_back({n, 1, lanes});
    axes_.push_back({n, lanes, sides_[n].span() / lanes});
  }
  spread_over_banks(blocking);
}

// Threads follow the factor's own memory for a sector, and then the tiled side, which alone reaches all banks.
void BoxLayout::share_out(std::vector<int> order, const Touch& load, int threads, const Target& target) {
  constexpr int sector_bytes = 32;
  std::ranges::stable_sort(order, {}, [&](int n) { return stride_along(sides_[n], load); });
  const Dimension& inner = sides_[order.front()];
  auto next = order.begin() + 1;
  for (std::int64_t run = inner.span();
       next != order.end() && run * load.bytes < sector_bytes && stride_along(sides_[*next], load) == run; ++next)
    run *= sides_[*next].span();
  if (const auto tiled = std::find(next, order.end(), tiled_); tiled != order.end())
    std::rotate(next, tiled, tiled + 1);

  const int widest = std::max(target.vector_bytes / load.bytes, 1);
  const int lanes = aligned_lanes(inner, load, static_cast<int>(std::gcd(inner.span(), widest)));
  Shape counts;
  for (const int n : std::views::reverse(order)) {
    const int own_lanes = n == order.front() ? lanes : 1;
    fetches_.push_back({n, own_lanes, counts.emplace_back(sides_[n].span() / own_lanes)});
  }
  const Shape shares = fewest_turns(counts, threads, 4 * widest / lanes).second;
  for (std::size_t n = 0; n < shares.size(); ++n) fetches_[n].threads = shares[n];
}

void BoxLayout::set_strides() {
  size_ = 1;
  for (Axis& axis : axes_) {
    axis.stride = size_ + axis.padding;
    size_ = axis.stride * axis.count;
  }
}

// Pads one axis at a time, by what the first few subgroups would lose in writing and in reading.
void BoxLayout::spread_over_banks(const Blocking& blocking) {
  constexpr int sampled_threads = 3 * ir::loop::subgroup_size;
  constexpr int rounds = 2;
  constexpr double most_growth = 1.3;
  std::vector<Shape> written;
  std::vector<Shape> read;
  for (int thread = 0; thread < std::min(blocking.threads(), sampled_threads); ++thread) {
    Shape place(sides_.size());
    std::int64_t rest = thread;
    for (const Fetch& fetch : std::views::reverse(fetches_))
      place[fetch.side] = std::exchange(rest, rest / fetch.threads) % fetch.threads * fetch.lanes;
    if (rest == 0) written.push_back(place);
    rest = thread;
    for (std::size_t n = sides_.size(); n-- > 0;) {
      const Dimension& side = sides_[n];
      place[n] =
          std::exchange(rest, rest / side.threads) % side.threads * (side.interleaves ? side.lanes : side.unroll);
    }
    read.push_back(place);
  }

  std::int64_t writes = fetches_.back().lanes / written_run();
  for (const Fetch& fetch : fetches_) writes *= ir::ceil_div(fetch.vectors, fetch.threads);
  const std::int64_t reads = sides_[tiled_].lanes * sides_[tiled_].unroll / run_ * blocking.sum.points();
  const auto cycles = [&] { return writes * bank_cycles(written, written_run()) + reads * bank_cycles(read, run_); };

  set_strides();
  const auto largest = static_cast<std::int64_t>(most_growth * static_cast<double>(size_));
  std::int64_t fewest = cycles();
  for (int round = 0; round < rounds; ++round) {
    for (Axis& axis : std::span(axes_).subspan(1)) {
      std::int64_t best = axis.padding;
      for (axis.padding = 0; axis.padding * word_ < bank_row_bytes; axis.padding += run_) {
        set_strides();
        if (size_ > largest) break;
        if (const std::int64_t taken = cycles(); taken < fewest)
          std::tie(fewest, best) = std::pair(taken, axis.padding);
      }
      axis.padding = best;
    }
  }
  set_strides();
}

// As many threads go together as a row of banks has runs. Those at different places in one bank take turns.
std::int64_t BoxLayout::bank_cycles(std::span<const Shape> places, int run) const {
  const std::size_t together = bank_row_bytes / (run * word_);
  std::int64_t cycles = 0;
  Shape runs;
  for (std::size_t first = 0; first < places.size(); first += together) {
    runs.clear();
    std::array<int, ir::loop::subgroup_size> turns{};
    for (const Shape& place : places.subspan(first, std::min(together, places.size() - first))) {
      std::int64_t offset = 0;
      for (const Axis& axis : axes_) offset += place[axis.side] / axis.unit % axis.count * axis.stride;
      if (std::ranges::count(runs, offset / run) == 0) ++turns[runs.emplace_back(offset / run) % together];
    }
    cycles += std::ranges::max(turns);
  }
  return cycles;
}

ir::Index BoxLayout::offset_of(std::span<const ir::Index> place) const {
  ir::Index offset;
  for (const Axis& axis : axes_) {
    const ir::Index digit = floor_div(place[axis.side], axis.unit);
    const bool is_outermost = axis.unit * axis.count == sides_[axis.side].span();
    offset = offset + (is_outermost ? digit : floor_mod(digit, axis.count)) * axis.stride;
  }
  return offset;
}

}  // namespace tensorc::compiler
