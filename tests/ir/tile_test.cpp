#include <array>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include <doctest/doctest.h>

#include "ir/tile/interpret.hpp"
#include "ir/tile/layout.hpp"
#include "tensorc/error.hpp"

namespace tensorc::ir::tile {
namespace {

/// R = tril(X @ X.T) @ X, and T = the sums of the rows of that triangle, for X of 3 x 2.
struct TriangleKernel {
  Extents extents{1, 3, 3};
  Index across = Index::axis(inner, 2);
  Definition x = Definition::input("X", 0, DType::f32, {3, 2});
  Scalar query = load(x, {extents.row(), across});
  Tile scores = make_tile("s", 1, DType::f32, extents.row(), extents.column());
  Tile weights = make_tile("w", 2, DType::f32, extents.row(), extents.column());
  Tile total = make_tile("total", 3, DType::f32, extents.row());
  Tile sums = make_tile("sums", 4, DType::f32, extents.row(), across);
  Scalar matrix = load(x, {extents.column(), across});
  Scalar is_lower = at_most(extents.column(), extents.row());
  Scalar nothing = zero(DType::f32);
  Kernel kernel{extents,
                {Map{total, nothing}, Map{sums, nothing}},
                {{{is_lower}}},
                {Dot{scores, query, matrix, DType::f32}, Map{weights, select(is_lower, scores, nothing)},
                 Fold{total, Op::add, weights}, Dot{sums, weights, matrix, DType::f32}},
                {Store{load(Definition::input("R", 1, DType::f32, {2, 3}), {across, extents.row()}), sums},
                 Store{load(Definition::input("T", 2, DType::f32, {3}), {extents.row()}), total}}};

  /// R.T, and then T.
  std::array<float, 9> results(std::int64_t step) const {
    std::array<float, 6> given{1, 2, 3, 4, 5, 6};
    std::array<float, 9> found{};
    interpret(kernel, step, std::vector<HostView>{{{DType::f32, {3, 2}}, given.data()}},
              std::vector<HostView>{{{DType::f32, {2, 3}}, found.data()}, {{DType::f32, {3}}, &found[6]}});
    return found;
  }
};

}  // namespace

TEST_SUITE("ir") {
  TEST_CASE("a tile kernel prints as its statements") {
    CHECK(to_string(TriangleKernel().kernel) == R"(for i < 1, tiles of j < 3
  total[j] = astype(0, f32)
  sums[j, l] = astype(0, f32)
  for tiles of k < 3 where k <= j
    s[j, k] = dot[l](X[j, l], X[k, l])
    w[j, k] = where(k <= j, s[j, k], 0)
    total[j] = fold add[k](w[j, k])
    sums[j, l] = sums[j, l] + dot[k](w[j, k], X[k, l])
  store R[l, j] = sums[j, l]
  store T[j] = total[j]
)");
  }

  TEST_CASE("a tile kernel means the same for any step, unless its tile set leaves out what counts") {
    TriangleKernel triangle;
    for (const std::int64_t step : {1, 2, 3, 8})
      CHECK(triangle.results(step) == std::array<float, 9>{5, 86, 439, 10, 122, 556, 5, 36, 117});
    triangle.kernel.tiles.literals.push_back({at_most(1, triangle.extents.column())});
    CHECK(triangle.results(1) == std::array<float, 9>{0, 75, 422, 0, 100, 522, 0, 25, 100});
  }

  TEST_CASE("parts share out the columns, and a store in the sweep writes those at hand") {
    const TriangleKernel t;
    const Scalar totals = load(Definition::input("T", 2, DType::f32, {2, 3}), {Index::axis(part, 2), t.extents.row()});
    const Scalar square = load(Definition::input("S", 1, DType::f32, {3, 3}), {t.extents.row(), t.extents.column()});
    const Kernel kernel{t.extents,
                        {Map{t.total, t.nothing}},
                        {},
                        {t.kernel.sweep[0], Fold{t.total, Op::add, t.scores}, Store{square, t.scores, t.is_lower}},
                        {Store{totals, t.total}},
                        2};
    std::array<float, 6> given{1, 2, 3, 4, 5, 6};
    std::array<float, 15> found{};
    interpret(kernel, 1, std::vector<HostView>{{{DType::f32, {3, 2}}, given.data()}},
              std::vector<HostView>{{{DType::f32, {3, 3}}, found.data()}, {{DType::f32, {2, 3}}, &found[9]}});
    CHECK(found == std::array<float, 15>{5, 0, 0, 11, 25, 0, 17, 39, 61, 16, 36, 56, 17, 39, 61});
  }

  TEST_CASE("the verifier names what is wrong with a tile kernel") {
    const TriangleKernel t;
    CHECK_NOTHROW(verify(t.kernel));
    const auto check = [&](const char* fault, const std::function<void(Kernel&)>& spoil) {
      Kernel kernel = t.kernel;
      spoil(kernel);
      CHECK_THROWS_WITH_AS(verify(kernel), doctest::Contains(fault), Error);
    };
    const Tile late = make_tile("late", 5, DType::f32, t.extents.row());
    const Scalar on_rows = load(t.x, {t.extents.row(), t.across});
    check("read before it is written", [](Kernel& k) { k.before.pop_back(); });
    check("read before it is written", [&](Kernel& k) {
      k.sweep.emplace_back(Map{late, t.total});
      k.after.emplace_back(Map{t.total, late});
    });
    check("column outside the sweep", [&](Kernel& k) { k.before.emplace_back(Map{t.sums, t.matrix}); });
    check("cannot be written", [&](Kernel& k) { k.after.emplace_back(Store{t.total, t.nothing}); });
    check("cannot be written", [&](Kernel& k) { k.after.emplace_back(Map{on_rows, t.nothing}); });
    check("another type", [&](Kernel& k) { k.after.emplace_back(Map{t.total, zero(DType::f64)}); });
    check("lacks a variable", [&](Kernel& k) { k.sweep.emplace_back(Map{t.total, t.weights}); });
    check("just where a block has a tile of it", [](Kernel& k) { k.sweep.push_back(k.after.back()); });
    check("no fold", [&](Kernel& k) { k.after.emplace_back(Fold{t.total, Op::add, t.total}); });
    check("no fold", [&](Kernel& k) { k.sweep.emplace_back(Fold{t.total, Op::add, t.matrix}); });
    check("not among the first", [](Kernel& k) { k.sweep.push_back(k.sweep.front()); });
    check("no product", [&](Kernel& k) { std::get<Dot>(k.sweep.back()).right = on_rows; });
    check("no product", [&](Kernel& k) { std::get<Dot>(k.sweep.front()).scale = t.total; });
    check("not in the type", [](Kernel& k) { std::get<Dot>(k.sweep.back()).factors = DType::f64; });
  }

  TEST_CASE("a layout gives each element of a tile to one thread") {
    using enum Digit::Source;
    const Layout layout{.rows = {{{thread, 2, 32}, {own, 2}, {thread, 8, 4}}},
                        .across = {{{own, 1}, {thread, 4}, {lane, 2}}}};
    REQUIRE(layout.threads() == 64);
    std::set<std::pair<std::int64_t, std::int64_t>> held;
    for (int n = 0; n < 4 * layout.threads(); ++n) {
      held.emplace(layout.rows.coordinate(n % 2, n / 4, 0).constant(),
                   layout.across.coordinate(0, n / 4, n / 2 % 2).constant());
    }
    CHECK(std::ssize(held) == layout.rows.span() * layout.across.span());
    CHECK(*held.rbegin() == std::pair<std::int64_t, std::int64_t>{31, 7});
  }
}

}  // namespace tensorc::ir::tile
