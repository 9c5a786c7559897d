// The tile IR's form for batches of small matrices, and the routines that are written in it.

#include <array>
#include <cmath>
#include <complex>
#include <vector>

#include <doctest/doctest.h>

#include "ir/tensor/reference_routines.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/tile/batched/routines.hpp"
#include "ir/types.hpp"
#include "tensorc/error.hpp"

namespace tensorc::ir::tile::batched {
namespace {

/// Loads two items of three numbers, runs `steps` on them, and stores them.
Kernel around(const std::function<void(Writer&, const Array&)>& steps) {
  Writer out({2});
  const Array x = out.array("x", DType::f32, {3});
  const auto in_memory = [](const char* name, int position, const Index& j) {
    return load(Definition::input(name, position, DType::f32, {2, 3}), {Index::axis(0, 2), j});
  };
  out.each({0, 3}, [&](const Index& j) { out.set(x(j), in_memory("A", 0, j)); });
  steps(out, x);
  out.each({0, 3}, [&](const Index& j) { out.set(in_memory("R", 1, j), x(j)); });
  return std::move(out).finish();
}

std::array<float, 6> interpreted(const Kernel& kernel) {
  std::array<float, 6> given{1, 9, 2, 5, 4, 30};
  std::array<float, 6> found{};
  interpret(kernel, std::vector<HostView>{{{DType::f32, {2, 3}}, given.data()}},
            std::vector<HostView>{{{DType::f32, {2, 3}}, found.data()}});
  return found;
}

/// Puts the greatest first, and halves all until that is below 2.
void shrink(Writer& out, const Array& x) {
  const Scalar best = out.variable("best", out.argmax({0, 3}, x));
  out.at_once([&] { out.swap(x(0), x(out.choose({0, 3}, best))); });
  out.variable("unused", x(1));
  const Scalar is_large = out.variable("is_large", constant(true, DType::boolean));
  out.loop_while(is_large, 9, [&] {
    out.set(is_large, below(like(x(0), 2), x(0)));
    out.each({0, 3}, [&](const Index& j) { out.set(x(j), select(is_large, x(j) / like(x(j), 2), x(j))); });
  });
}

/// The results of a routine's program on one item.
std::vector<std::vector<std::complex<double>>> results_by_tiles(const Call& call, std::span<const Numbers> operands) {
  Writer out({});
  std::vector<Array> tiles;
  std::vector<std::vector<std::complex<double>>> memory;
  NodeMap<Definition, HostView> views;
  const auto in_memory = [&](const Sizes& shape) {
    const Definition tensor = Definition::input("memory", static_cast<int>(views.size()), DType::c128, shape);
    views.emplace(tensor, HostView{{DType::c128, shape}, memory.emplace_back(element_count(shape).example()).data()});
    return whole_load(tensor);
  };
  const auto copy = [&](const Scalar& place, const Scalar& value, const Sizes& shape) {
    Map map{.assignments = {{place, cast(value, DType::c128)}}};
    for (const Size& extent : shape) map.over.push_back({static_cast<int>(map.over.size()), 0, extent});
    out.add(map);
  };
  for (int n = 0; n < std::ssize(operands); ++n) {
    const Sizes shape{call.operands[n].rows, call.operands[n].columns};
    tiles.push_back(out.array("operand", DType::c128, room_for(call, n)));
    copy(load(tiles.back().tile, axes_of(shape)), in_memory(shape), shape);
    std::ranges::transform(operands[n], memory.back().begin(), as_complex);
  }
  const std::vector<Array> results = write_call(out, call, tiles);
  for (int n = 0; n < std::ssize(results); ++n) {
    const Sizes shape = item_shape_of(call, n);
    copy(in_memory(shape), load(results[n].tile, axes_of(shape)), shape);
  }
  const Kernel kernel = std::move(out).finish();
  const auto views_for = [&](const std::vector<Definition>& tensors) {
    std::vector<HostView> found;
    for (const Definition& tensor : tensors) found.push_back(views.at(tensor));
    return found;
  };
  interpret(kernel, views_for(operands_of(kernel)), views_for(results_of(kernel)));
  return {memory.begin() + std::ssize(operands), memory.end()};
}

}  // namespace

TEST_SUITE("ir") {
  TEST_CASE("a kernel over a batch prints as its live statements, and each item goes its own way") {
    const Kernel kernel = around(shrink);
    CHECK(to_string(kernel) == R"(for items i < 2
  each j < 3: x[j] = A[i, j]
  at once:
    total[] at position[] = fold maximum[j < 3](x[j])
    best[] = position[]
  at once:
    choose j < 3 as best[]
    x[0] = x[j]
    x[j] = x[0]
  is_large[] = True
  for j < 9 while is_large[]
    is_large[] = 2 < x[0]
    each k < 3: x[k] = where(is_large[], x[k] / 2, x[k])
  each j < 3: store R[i, j] = x[j]
)");
    CHECK(interpreted(kernel) == std::array<float, 6>{1.125, 0.125, 0.25, 1.875, 0.25, 0.3125});
  }

  TEST_CASE("a kernel over a batch is refused if it has no one meaning") {
    const auto refuses = [](const char* fault, const std::function<void(Writer&, const Array&)>& steps) {
      CHECK_THROWS_WITH_AS(interpreted(around(steps)), doctest::Contains(fault), Error);
    };
    refuses("before it is written",
            [](Writer& out, const Array& x) { out.set(x(0), out.array("y", DType::f32, {})()); });
    refuses("not bound", [](Writer& out, const Array& x) { out.set(x(0), x(Index::axis(1, 3))); });
    refuses("outside its tensor", [](Writer& out, const Array& x) { out.set(x(0), x(3)); });
    refuses("two points",
            [](Writer& out, const Array& x) { out.each({0, 2}, [&](const Index& j) { out.set(x(j), x(j + 1)); }); });
    refuses("two points",
            [](Writer& out, const Array& x) { out.each({1, 3}, [&](const Index& j) { out.set(x(j), x(j - 1)); }); });
    refuses("touches memory", [](Writer& out, const Array& x) {
      out.loop({0, 3},
               [&](const Index& j) { out.set(x(j), load(Definition::input("A", 0, DType::f32, {2, 3}), {0, j})); });
    });
  }

  TEST_CASE("the programs of the routines agree with their reference") {
    constexpr std::int64_t n = 7;
    const std::vector<Call> calls{{Routine::cholesky, {{n, n}}},
                                  {Routine::solve_triangular, {{n, n}, {n, 2}}},
                                  {Routine::solve_triangular, {{n, n}, {n, 3}}, {false, true}},
                                  {Routine::lu, {{n, n}}},
                                  {Routine::qr, {{n, 4}}},
                                  {Routine::eigh, {{n, n}}},
                                  {Routine::svd, {{n, 4}}},
                                  {Routine::band_cholesky, {{n, 3}}, {}, 2},
                                  {Routine::band_solve, {{n, 4}, {n, 2}}, {}, 2},
                                  {Routine::band_solve, {{n, 4}, {n, 1}}, {}, 1, false}};
    for (const Call& call : calls) {
      const bool is_band = call.below > 0;
      const bool is_definite = call.routine == Routine::cholesky || call.routine == Routine::band_cholesky;
      std::vector<Numbers> operands;
      for (const auto& [rows, columns] : call.operands) {
        Numbers& operand = operands.emplace_back();
        for (std::int64_t at = 0; at < rows * columns; ++at) {
          const std::int64_t i = at / columns;
          const std::int64_t j = at % columns + (is_band && operands.size() == 1 ? i - call.below : 0);
          const auto angle = static_cast<double>(at * at + 1);
          const std::complex value{std::sin(angle) + (is_definite && i == j ? 12 : 0), std::cos(3 * angle)};
          operand.emplace_back(j < 0 || j >= n ? 0 : value);
        }
      }
      const std::vector<Numbers> expected = ir::results_of(call, operands, DType::c128);
      const auto found = results_by_tiles(call, operands);
      // Vectors have no one phase, and the pivots of a band no one sign.
      const bool has_signs = call.routine != Routine::eigh && call.routine != Routine::svd;
      for (std::size_t result = 0; result < found.size(); ++result) {
        for (std::size_t at = 0; at < found[result].size(); ++at) {
          const std::complex wanted = as_complex(expected[result][at]);
          INFO(info_of(call.routine).name, ", result ", result, ", element ", at);
          if (has_signs && !(is_band && result == 1)) CHECK(std::abs(found[result][at] - wanted) < 1e-11);
          CHECK(std::abs(std::abs(found[result][at]) - std::abs(wanted)) < 1e-11);
        }
      }
    }
  }
}

}  // namespace tensorc::ir::tile::batched
