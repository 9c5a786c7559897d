#include "compiler/schedule/box_cost.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "ir/layout.hpp"
#include "ir/loop/kernel.hpp"

namespace tensorc::compiler {
namespace {

constexpr std::int64_t sector = 32;
constexpr std::int64_t line = 128;
/// The words of the next slice that a thread may hold, and the registers that it needs for addresses and the like.
constexpr double most_held_words = 40;
constexpr double other_registers = 28;
/// This leaves a box room for its padding.
constexpr double share_of_shared_memory = 0.75;
constexpr double most_staged_bytes = 36 << 10;

std::int64_t lowest_bit(std::int64_t number) { return number & -number; }

}  // namespace

BoxCost::BoxCost(std::span<const BoxSide> sides, const std::array<int, 3>& bytes, int word, const Target& target)
    : target_(target), bytes_(bytes), word_(word) {
  for (int tensor = 0; tensor < 3; ++tensor) {
    footprints_[tensor] = bytes[tensor];
    for (int n = 0; n < std::ssize(sides); ++n) {
      if (!sides[n].is_in[tensor]) continue;
      in_memory_[tensor].push_back(n);
      footprints_[tensor] *= static_cast<double>(sides[n].extent);
    }
    std::ranges::stable_sort(in_memory_[tensor], {}, [&](int n) { return sides[n].strides[tensor]; });
  }
}

double BoxCost::Piece::spread(std::int64_t unit) const {
  return 1 + static_cast<double>(unit - std::min(alignment, unit)) / bytes;
}

// All threads fetch a factor together, but each stores its own tile, a vector at a time.
BoxCost::Piece BoxCost::piece_of(std::span<const BoxSide> sides, int tensor) const {
  std::int64_t run = 1;
  std::int64_t starts = line;
  bool goes_on = true;
  for (const int n : in_memory_[tensor]) {
    const BoxSide& side = sides[n];
    const int together = tensor == BoxSide::result ? side.lanes * side.threads : side.span();
    const bool joins = goes_on && side.strides[tensor] == run;
    if (joins) run *= std::min<std::int64_t>(together, side.extent);
    goes_on = joins && together >= side.extent;
    if (!goes_on) starts |= (joins ? run : side.strides[tensor]) * bytes_[tensor];
  }
  return {static_cast<double>(run * bytes_[tensor]), lowest_bit(starts)};
}

double BoxCost::seconds(std::span<const BoxSide> sides) const {
  constexpr double subgroup = ir::loop::subgroup_size;
  const StagingRates& rates = target_.rates.staging;
  const double words = word_ / 4.0;
  double blocks = 1;
  double slices = 1;
  double slice = 1;
  double threads = 1;
  double sums = words;
  std::array<double, 2> boxes{1, 1};
  std::array<double, 2> tiles{words, words};
  std::array<double, 2> readers{1, 1};  // The threads of a subgroup that read different parts of a box.
  std::array<double, 2> repeats{1, 1};
  for (const BoxSide& side : std::views::reverse(sides)) {
    const bool is_summed = !side.is_in[BoxSide::result];
    const double steps = std::ceil(static_cast<double>(side.extent) / side.span());
    (is_summed ? slices : blocks) *= steps;
    (is_summed ? slice : sums) *= side.tile();
    for (const int factor : {0, 1}) {
      (side.is_in[factor] ? boxes : repeats)[factor] *= side.is_in[factor] ? side.span() : steps;
      if (!side.is_in[factor] || is_summed) continue;
      tiles[factor] *= side.tile();
      readers[factor] *= std::clamp<double>(subgroup / threads, 1, side.threads);
    }
    threads *= side.threads;
  }

  double held = 0;
  for (const int factor : {0, 1}) {
    const BoxSide& inner = sides[in_memory_[factor].front()];
    const auto lanes = static_cast<double>(
        lowest_bit(inner.span() | inner.extent | std::max(target_.vector_bytes / bytes_[factor], 1)));
    held += std::ceil(boxes[factor] / lanes / threads) * lanes * words;
  }
  const double working = sums + 2 * (tiles[0] + tiles[1]);
  const double registers = other_registers + (slices > 1 ? working + held : std::max(working, held));
  const double subgroups = std::ceil(threads / subgroup);
  const double staged = (boxes[0] + boxes[1]) * word_;
  const double resident = std::floor(std::min({rates.registers / (registers * subgroups * subgroup),
                                               rates.subgroups / subgroups, rates.shared_bytes / staged}));
  if (held > most_held_words || registers > target_.vector_registers || resident < 2 ||
      staged > std::min(most_staged_bytes, share_of_shared_memory * static_cast<double>(target_.local_bytes)))
    return std::numeric_limits<double>::infinity();

  const Piece stored = piece_of(sides, BoxSide::result);
  double lines = footprints_[BoxSide::result] * stored.spread(line) / line;
  double traffic =
      footprints_[BoxSide::result] * (rates.store_traffic + rates.part_sector_traffic * (stored.spread(sector) - 1) +
                                      rates.store_piece_bytes / stored.bytes);
  for (const int factor : {0, 1}) {
    const Piece fetched = piece_of(sides, factor);
    lines += rates.fetched_line_cycles * footprints_[factor] * repeats[factor] * fetched.spread(line) / line;
    traffic += footprints_[factor] * (rates.load_traffic + rates.load_piece_bytes / fetched.bytes);
  }

  const double turns = std::ceil(blocks / target_.processors);
  const double reads = (tiles[0] * readers[0] + tiles[1] * readers[1]) / subgroup;
  const double passes = turns * subgroups * slices;
  const double computing = passes * (slice * sums * rates.term_cycles + rates.slice_cycles);
  const double staging =
      passes * (slice * reads * rates.read_cycles + held * rates.write_cycles) + lines / target_.processors;
  const double waiting =
      std::max(turns / resident, 1.0) * slices * (rates.wait_cycles + slice * sums * rates.lone_term_cycles);
  const double moving = traffic / target_.bytes_per_second() / rates.cycle_seconds;
  // None of these hides the others wholly.
  return target_.launch_seconds + rates.cycle_seconds * std::sqrt(computing * computing + staging * staging +
                                                                  waiting * waiting + moving * moving);
}

}  // namespace tensorc::compiler
