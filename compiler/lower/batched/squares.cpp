#include "compiler/lower/batched/squares.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/schedule/element.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

/// Of the range that is `back` places from the last, or 1.
std::int64_t extent_from_last(const batched::Map& map, std::size_t back) {
  return back < map.over.size() ? map.over[map.over.size() - 1 - back].longest() : 1;
}

std::int64_t sums_in_registers(DType dtype, const Target& target) {
  return (target.is_gpu() || target.vector_bytes == 64 ? 16 : 12) / parts_in(dtype);
}

SquareCover cover_by(const batched::Map& map, Square square) {
  SquareCover cover{square};
  const std::size_t rank = map.over.size();
  for (std::int64_t row = 0; row * square.height < extent_from_last(map, 1); ++row) {
    ir::Zone strip = map.demand.value();
    if (rank >= 2) strip.restrict(map.over[rank - 2].id, {row * square.height, (row + 1) * square.height - 1});
    if (strip.empty()) continue;
    const ir::Interval columns = rank >= 1 ? strip.range(map.over.back().id) : ir::Interval{0, 0};
    cover.rows.push_back({row, {columns.lo / square.width, columns.hi / square.width}});
  }
  return cover;
}

}  // namespace

std::int64_t SquareCover::count() const {
  std::int64_t squares = 0;
  for (const Row& row : rows) squares += row.columns.size().example();
  return squares;
}

SquareCover cover_of(const batched::Map& map, const Target& target) {
  const std::int64_t rows = extent_from_last(map, 1);
  const std::int64_t columns = extent_from_last(map, 0);
  const DType dtype = map.assignments.front().place.dtype();
  if (map.folds.empty()) return cover_by(map, {1, target.is_gpu() ? gpu_side(columns) : 1});
  if (target.is_gpu())
    return cover_by(map, {std::min(gpu_side(rows), local_side / parts_in(dtype)), gpu_side(columns)});

  const auto work = [](const SquareCover& cover) {
    const auto [height, width] = cover.square;
    return cover.count() * (2 * height * width + height + width);
  };
  SquareCover best = cover_by(map, {});
  for (std::int64_t height = 1; height <= std::min(rows, local_side); ++height) {
    for (std::int64_t width = 1; width <= std::min({columns, sums_in_registers(dtype, target) / height, local_side});
         ++width) {
      SquareCover cover = cover_by(map, {height, width});
      if (work(cover) < work(best)) best = std::move(cover);
    }
  }
  return best;
}

Square square_of(const batched::Map& map, int team, const Target& target) {
  constexpr std::size_t most_nodes_to_repeat = 64;
  if (map.over.empty() || !map.over.back().is_constant() ||
      ir::nodes_of(ir::tuple(batched::values_of(map))).size() > (map.folds.size() + 1) * most_nodes_to_repeat / 2)
    return {};
  std::int64_t points = 1;
  for (const batched::Range& range : map.over) points *= range.longest();
  const std::int64_t sums = sums_in_registers(map.assignments.front().place.dtype(), target);
  std::int64_t width = local_side;
  while (width > 1 &&
         (extent_from_last(map, 0) % width != 0 || points / width < team || std::ssize(map.folds) * width > sums))
    width /= 2;
  return {1, width};
}

Square transfer_square_of(const batched::Map& map, int lanes, const Target& target) {
  constexpr std::int64_t longest_strip = 8;
  const auto power_within = [](std::int64_t extent) {
    return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(extent));
  };
  const std::int64_t strip = target.is_gpu() ? longest_strip : std::min<std::int64_t>(lanes, longest_strip);
  const std::int64_t columns = extent_from_last(map, 0);
  if (columns >= longest_strip) return {1, strip};
  // Short rows are taken several at a time, so that strips run from one into the next.
  const std::int64_t rows = columns > local_side ? 1 : strip / std::min(strip, columns & -columns);
  return {std::min(rows, power_within(extent_from_last(map, 1))), columns};
}

}  // namespace tensorc::compiler
