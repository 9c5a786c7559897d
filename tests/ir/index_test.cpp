#include <algorithm>
#include <limits>

#include <doctest/doctest.h>

#include "tensorc/error.hpp"
#include "tests/ir/points.hpp"

namespace tensorc::testing {
namespace {

using ir::Index;

/// An index, and its values at each point as plain arithmetic gives them.
struct Tabulated {
  Index index;
  std::vector<std::int64_t> values;
};

Tabulated combine(Random& random, const Tabulated& a, const Tabulated& b) {
  const std::int64_t n = random.among({2, 2, 3, 4, 4, 6, 8, 12});
  const std::int64_t factor = random.among<std::int64_t>({1, 1, -1, n, -n});
  const std::int64_t shift = random.among({0, 0, 1, -5});
  const int kind = random.below(3);
  const auto apply = [&](const auto& x, const auto& y) {
    using ir::floor_div, ir::floor_mod;
    if (kind == 0) return x * factor + y + shift;
    return kind == 1 ? floor_div(x, n) : floor_mod(x, n);
  };
  Tabulated result{apply(a.index, b.index), {}};
  for (std::size_t point = 0; point < a.values.size(); ++point)
    result.values.push_back(apply(a.values[point], b.values[point]));
  return result;
}

}  // namespace

TEST_SUITE("ir") {
  TEST_CASE("simplifying an index keeps its values, within its bounds and common factor") {
    for (std::uint64_t seed = 0; seed < 600; ++seed) {
      Random random(seed);
      const Shape box = random_box(random);
      const std::vector<Point> points = points_of(box);
      std::vector<Tabulated> pool;
      for (std::size_t axis = 0; axis < box.size(); ++axis) {
        pool.push_back({ir::axes_of(box)[axis], {}});
        for (const Point& point : points) pool.back().values.push_back(point[axis]);
      }
      for (int step = 0; step < 10; ++step) {
        const Tabulated other = random.among(pool);
        const Tabulated first = random.percent(70) ? pool.back() : random.among(pool);
        const Tabulated& made = pool.emplace_back(combine(random, first, other));
        const std::int64_t factor = made.index.common_factor();
        const auto is_right = [&](const Point& point, std::int64_t value) {
          return made.index.evaluate(point) == value && made.index.bounds().contains({value, value}) &&
                 (factor == 0 ? value == 0 : value % factor == 0);
        };
        REQUIRE_MESSAGE(std::ranges::equal(points, made.values, is_right), "seed ", seed, ": ", text_of(made.index));
      }
    }
  }

  TEST_CASE("substituting into an index composes") {
    for (std::uint64_t seed = 0; seed < 500; ++seed) {
      Random random(seed);
      const Shape outer = random_box(random);
      const Shape inner = random_box(random);
      const Index index = random_index(random, outer, 2);
      std::vector<Index> values;
      for (const std::int64_t extent : outer) values.push_back(floor_mod(random_index(random, inner), extent));
      const Index composed = index.substitute(values);
      const auto is_right = [&](const Point& point) {
        Point image;
        for (const Index& value : values) image.push_back(value.evaluate(point));
        return composed.evaluate(point) == index.evaluate(image);
      };
      REQUIRE_MESSAGE(std::ranges::all_of(points_of(inner), is_right), "seed ", seed, ": ", text_of(composed));
    }
  }

  TEST_CASE("flattening and unflattening cancel") {
    const Shape shape{3, 4, 5};
    const Strides strides{20, 5, 1};
    const std::vector<Index> axes = ir::axes_of(shape);
    CHECK(ir::unflatten(ir::offset_of(axes, strides), shape) == axes);
    const Index flat = Index::axis(0, 60);
    CHECK(ir::offset_of(ir::unflatten(flat, shape), strides) == flat);
  }

  TEST_CASE("index arithmetic refuses to overflow") {
    const Index large = Index::axis(0, 4) * (std::numeric_limits<std::int64_t>::max() / 2);
    CHECK_THROWS_AS(large * 4, Error);
    CHECK_THROWS_AS(large.bounds(), Error);
  }
}

}  // namespace tensorc::testing
