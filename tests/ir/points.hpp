#pragma once

// Small boxes and random indices over them, for tests that check every point.

#include <cstdint>
#include <string>
#include <vector>

#include "ir/index.hpp"
#include "tensorc/descriptor.hpp"
#include "tests/support/random.hpp"

namespace tensorc::testing {

using Point = std::vector<std::int64_t>;

inline std::vector<Point> points_of(const Shape& box) {
  std::vector<Point> points{{}};
  for (const std::int64_t extent : box) {
    for (const Point& start : std::exchange(points, {})) {
      for (std::int64_t n = 0; n < extent; ++n) points.emplace_back(start).push_back(n);
    }
  }
  return points;
}

inline Shape random_box(Random& random) {
  Shape box(random.between(1, 3));
  for (std::int64_t& extent : box) extent = random.between(1, 8);
  return box;
}

/// An axis or a difference of two, plus a constant: what a zone expresses exactly.
inline ir::Index random_difference(Random& random, const Shape& box) {
  std::vector<ir::Index> terms = ir::axes_of(box);
  terms.emplace_back(0);
  const ir::Index rising = random.among(terms);
  const ir::Index falling = random.among(terms);
  return rising - falling + random.between(-3, 4);
}

inline ir::Index random_index(Random& random, const Shape& box, int depth = 1) {
  ir::Index sum = random.between(-6, 6);
  for (const ir::Index& axis : ir::axes_of(box)) sum = sum + axis * random.among({0, 0, 1, 1, -1, -1, 2, -2, 3, 4});
  if (depth == 0 || random.percent(50)) return sum;
  const ir::Index dividend = random_index(random, box, depth - 1);
  const std::int64_t divisor = random.between(2, 6);
  const ir::Index part = random.percent(50) ? floor_div(dividend, divisor) : floor_mod(dividend, divisor);
  if (random.percent(50)) sum = sum.constant();
  return sum + part * random.among({1, 1, -1, 2, -3});
}

inline std::string text_of(const ir::Index& index) {
  return to_string(index, [](int id) { return std::string(1, static_cast<char>('i' + id)); });
}

}  // namespace tensorc::testing
