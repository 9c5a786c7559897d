#include "compiler/cost/cover.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <set>
#include <tuple>
#include <utility>

#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Zone;

constexpr int k_axis = 2;
constexpr std::int64_t smallest_cell = 32;
constexpr std::size_t most_boxes = 1024;
constexpr int most_shifts = 32;
/// Boxes start at multiples of this where they can, which keeps their rows aligned.
constexpr std::int64_t box_alignment = 16;

using Point = std::array<std::int64_t, 3>;

Point fixed(const Triple& sizes) { return {sizes[0], sizes[1], sizes[2]}; }
Triple sizes_of(const Point& point) { return {point[0], point[1], point[2]}; }

template <typename Corner>
Corner shifted(const Corner& first, const Corner& shift, std::int64_t times) {
  return {first[0] + times * shift[0], first[1] + times * shift[1], first[2] + times * shift[2]};
}

struct Box {
  Point first;
  Point size;
  bool accumulates = false;
};

Zone zone_of_box(const Triple& first, const Triple& size, const Sizes& extents) {
  Zone zone(extents);
  for (int axis = 0; axis < 3; ++axis) zone.restrict(axis, {first[axis], first[axis] + size[axis] - 1});
  return zone;
}

/// Rounded outward to be aligned, but not past `limits`.
BoxRun bounding_box(const Zone& zone, const Zone& limits) {
  BoxRun box{};
  for (int axis = 0; axis < 3; ++axis) {
    const ir::Interval aligned{zone.range(axis).lo / box_alignment * box_alignment,
                               ir::round_up(zone.range(axis).hi + 1, box_alignment) - 1};
    const bool is_at_limits = zone.range(axis) == limits.range(axis);
    const ir::Interval range = is_at_limits ? zone.range(axis) : intersect(aligned, limits.range(axis));
    box.first[axis] = range.lo;
    box.size[axis] = range.size();
  }
  return box;
}

/// Whether an edge of the zone runs at a slant to this axis.
bool is_slanted(const Zone& zone, int axis) {
  const auto is_tied_to = [&](int other) {
    const ir::Interval loose{zone.range(axis).lo - zone.range(other).hi, zone.range(axis).hi - zone.range(other).lo};
    return zone.difference(axis, other) != loose;
  };
  return is_tied_to((axis + 1) % 3) || is_tied_to((axis + 2) % 3);
}

/// Cuts each part that is not a box at the multiples of `cell`, along the axes of its slanted edges.
std::vector<Zone> cut(const std::vector<Zone>& parts, std::int64_t cell, bool cuts_k) {
  std::vector<Zone> finer;
  for (const Zone& part : parts) {
    std::vector<Zone> pieces{part};
    for (int axis = 0; axis < (cuts_k ? 3 : 2); ++axis) {
      if (!is_slanted(part, axis)) continue;
      for (const Zone& piece : std::exchange(pieces, {})) {
        for (std::int64_t start = piece.range(axis).lo / cell * cell; start <= piece.range(axis).hi; start += cell) {
          pieces.push_back(piece);
          pieces.back().restrict(axis, {start, start + cell - 1});
        }
      }
    }
    finer.insert(finer.end(), pieces.begin(), pieces.end());
  }
  return finer;
}

/// The area of the result that both boxes write.
std::int64_t overlap(const Box& a, const Box& b) {
  std::int64_t area = 1;
  for (int axis = 0; axis < k_axis; ++axis) {
    const std::int64_t end = std::min(a.first[axis] + a.size[axis], b.first[axis] + b.size[axis]);
    area *= std::max<std::int64_t>(end - std::max(a.first[axis], b.first[axis]), 0);
  }
  return area;
}

/// Picks the boxes that write their part of the result first. Fails if a box would be first for only some of it.
bool choose_first_writers(std::vector<Box>& boxes) {
  std::ranges::sort(boxes, {},
                    [](const Box& box) { return std::tuple(box.size[0] * box.size[1], box.size, box.first); });
  std::vector<Box> writers;
  for (Box& box : boxes) {
    std::int64_t written = 0;
    for (const Box& writer : writers) written += overlap(box, writer);
    if (written != 0 && written != overlap(box, box)) return false;
    box.accumulates = written != 0;
    if (written == 0) writers.push_back(box);
  }
  return true;
}

using BoxKey = std::tuple<bool, Point, Point>;

/// Takes out the longest run that starts at the first box. A batch only steps forward, and never back onto what it has
/// written.
BoxRun take_longest_run(std::set<BoxKey>& boxes) {
  const auto [accumulates, size, first] = *boxes.begin();
  std::int64_t longest = 1;
  Point best{};
  auto second = std::next(boxes.begin());
  for (int tried = 0; second != boxes.end() && tried < most_shifts; ++second, ++tried) {
    const Point shift = shifted(std::get<2>(*second), first, -1);
    if (std::ranges::min(shift) < 0 || (shift[0] < size[0] && shift[1] < size[1])) continue;
    std::int64_t count = 1;
    while (boxes.contains({accumulates, size, shifted(first, shift, count)})) ++count;
    if (count > longest) std::tie(longest, best) = std::pair(count, shift);
  }
  for (std::int64_t n = 0; n < longest; ++n) boxes.erase({accumulates, size, shifted(first, best, n)});
  return {sizes_of(first), sizes_of(size), longest, sizes_of(best), accumulates};
}

Cover priced(Cover cover, double batch, DType dtype, const CostModel& cost) {
  for (const BoxRun& run : cover.runs) {
    // The library batches along one axis; the other is a loop of calls.
    const auto count = static_cast<double>(run.count);
    cover.seconds +=
        cost.gemm({run.size[0], run.size[1], run.size[2], std::max(count, batch)}, dtype, std::min(count, batch));
    const double result_bytes = count * batch * estimate(run.size[0] * run.size[1]) * size_of(dtype);
    if (run.accumulates) cover.seconds += cost.moving(result_bytes) * (cover.starts_from_zero ? 1 : 0.5);
  }
  return cover;
}

Cover cover_of(const std::vector<Zone>& parts, const Zone& limits) {
  std::vector<Box> boxes;
  for (const Zone& part : parts) {
    const BoxRun box = bounding_box(part, limits);
    boxes.push_back({fixed(box.first), fixed(box.size)});
  }
  Cover cover;
  cover.starts_from_zero = !choose_first_writers(boxes);
  std::set<BoxKey> left;
  for (const Box& box : boxes) left.emplace(box.accumulates || cover.starts_from_zero, box.size, box.first);
  while (!left.empty()) cover.runs.push_back(take_longest_run(left));
  return cover;
}

/// The zone as one call of a triangular routine, if it is just half of a square.
std::optional<Cover> as_triangle(const Zone& zone, double batch, bool is_gram, DType dtype, const CostModel& cost) {
  const Target& target = cost.target();
  if (!target.has_blas_for(dtype) || !target.has_triangular_blas || (ir::is_half(dtype) && target.has_half_blas) ||
      cost.options().tf32)
    return std::nullopt;
  const BoxRun box = bounding_box(zone, zone);
  for (const auto& [a, b] : {std::pair{0, 2}, {2, 0}, {1, 2}, {2, 1}, {0, 1}, {1, 0}}) {
    const BoxRun run{box.first, box.size, 1, {}, false, std::pair(a, b)};
    const bool has_routine = a == k_axis || b == k_axis || (is_gram && box.first[0] == box.first[1]);
    if (has_routine && box.size[a] == box.size[b] && run.hull_in(zone.extents()) == zone) {
      return Cover{{run},
                   false,
                   cost.triangular({box.size[0], box.size[1], box.size[2], batch}, dtype, a != k_axis && b != k_axis)};
    }
  }
  return std::nullopt;
}

}  // namespace

Zone BoxRun::hull_in(const Sizes& extents) const {
  Zone zone = hull(zone_of_box(first, size, extents), zone_of_box(shifted(first, shift, count - 1), size, extents));
  if (triangle) {
    const auto along = [&](int axis) { return ir::Index::axis(axis, extents[axis]) - first[axis]; };
    zone.constrain(along(triangle->first) - along(triangle->second));
  }
  return zone;
}

Cover cover(const Zone& zone, double batch, bool is_gram, DType dtype, const CostModel& cost) {
  if (!is_slanted(zone, 0) && !is_slanted(zone, 1)) return priced({{bounding_box(zone, zone)}}, batch, dtype, cost);

  // A box that reached past the zone would need its operands masked, which is free only if they are so already.
  const Zone limits = is_slanted(zone, k_axis) ? Zone(zone.extents()) : zone;
  Cover best = priced({{bounding_box(zone, limits)}}, batch, dtype, cost);
  for (const bool cuts_k : {false, true}) {
    if (zone.is_symbolic()) break;
    // Partial sums would be rounded to 16 bits between calls.
    if (cuts_k && (!is_slanted(zone, k_axis) || (ir::is_half(dtype) && cost.target().has_half_blas))) break;
    std::vector<Zone> parts{zone};
    double least = std::numeric_limits<double>::infinity();
    auto cell = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::ranges::max(zone.extents()) - 1));
    for (; cell >= smallest_cell; cell /= 2) {
      parts = cut(parts, cell, cuts_k);
      if (parts.size() > most_boxes) break;
      Cover finer = priced(cover_of(parts, limits), batch, dtype, cost);
      least = std::min(least, finer.seconds);
      if (finer.seconds > 1.5 * least) break;
      // More calls must earn their keep by more than the model's error, which is greatest for small products.
      const double margin = best.runs.size() == 1 ? 5 * cost.launch() : 0;
      if (finer.seconds + margin < 0.99 * best.seconds) best = std::move(finer);
    }
  }
  const std::optional<Cover> triangle = as_triangle(zone, batch, is_gram, dtype, cost);
  return triangle && triangle->seconds < best.seconds ? *triangle : best;
}

}  // namespace tensorc::compiler
