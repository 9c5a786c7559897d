#include "ir/size/size.hpp"

#include <array>
#include <functional>
#include <random>

#include <doctest/doctest.h>

#include "ir/index.hpp"
#include "ir/size/symbols.hpp"

namespace tensorc::testing {
namespace {

struct TwoSymbols {
  std::shared_ptr<ir::Symbols> symbols = std::make_shared<ir::Symbols>(true);
  Size n = symbols->add({"n", 9, 32, {2, 40}});
  Size m = symbols->add({"m", 5, 32, {2, 40}});

  bool serves(std::int64_t first, std::int64_t second) const {
    return ir::Symbols::Valuation(*symbols, std::array{first, second}).passes_guards();
  }
};

/// The same seed gives the same expression, on symbols or on numbers.
Size random_size(std::mt19937& random, const Size& n, const Size& m, int depth) {
  if (depth == 0) return std::array<Size, 3>{n, m, static_cast<int>(random() % 20) - 5}[random() % 3];
  const Size a = random_size(random, n, m, depth - 1);
  const Size b = random_size(random, n, m, depth - 1);
  const Size divisor = std::array<Size, 4>{n, m + 1, 8, 3}[random() % 4];
  switch (random() % 8) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return a * b;
    case 3: return ir::floor_div(a, divisor);
    case 4: return ir::floor_mod(a, divisor);
    case 5: return ir::round_up(a, divisor);
    case 6: return min_of(a, b);
    default: return max_of(a, b);
  }
}

}  // namespace

TEST_SUITE("ir") {
  TEST_CASE_FIXTURE(TwoSymbols, "arithmetic on sizes needs no guard") {
    CHECK(to_string((n + 1) * (m - 2) - n * m) == "-2 * n + m - 2");
    CHECK(to_string(n * m * 6 / (m * 3)) == "2 * n");
    CHECK(to_string(ir::floor_div(n * m - 1, m)) == "n - 1");
    CHECK(to_string(ir::ceil_div(n, 8)) == "((n + 7) // 8)");
    CHECK(to_string(max_of(n, 1)) == "n");
    CHECK(surely(ir::round_up(n, 8) >= n));
    CHECK(!surely(n > 8));
    CHECK(likely(n > 16));
    CHECK(serves(2, 40));
  }

  TEST_CASE_FIXTURE(TwoSymbols, "a comparison leaves a guard, and a conversion fixes the value") {
    CHECK(bool(n > 8));
    CHECK(serves(40, 2));
    CHECK(!serves(8, 2));
    CHECK(static_cast<std::int64_t>(m + 1) == 6);
    CHECK(serves(20, 5));
    CHECK(!serves(20, 6));
    CHECK(symbols->solution(1) == ir::Polynomial(5));
  }

  TEST_CASE_FIXTURE(TwoSymbols, "only a trace needs a guard to tell sizes apart") {
    CHECK(bool(n != 20));
    symbols->end_trace();
    CHECK(bool(n != 30));
    CHECK(!serves(20, 5));
    CHECK(serves(30, 5));
  }

  TEST_CASE_FIXTURE(TwoSymbols, "the digits of a flattened index fold away with symbolic extents") {
    const std::vector<ir::Index> axes = ir::axes_of({n, m, 4});
    const ir::Index flat = ir::offset_of(axes, {4 * m, 4, 1});
    CHECK(ir::unflatten(flat, {n, m, 4}) == axes);
    CHECK(serves(2, 40));
  }

  TEST_CASE("random sizes have their values, bounds and proofs at every point") {
    for (unsigned seed = 0; seed < 300; ++seed) {
      const TwoSymbols fixture;
      std::mt19937 random(seed);
      const Size size = random_size(random, fixture.n, fixture.m, 3);
      const bool is_natural = surely(size >= 0);
      for (const std::int64_t n : {2, 7, 8, 9, 40}) {
        for (const std::int64_t m : {2, 3, 16, 40}) {
          INFO(to_string(size), " at ", n, ", ", m);
          random.seed(seed);
          const std::int64_t value = random_size(random, n, m, 3);
          ir::Symbols::Valuation values(*fixture.symbols, std::array{n, m});
          CHECK(values.passes_guards());
          CHECK(values(size) == value);
          CHECK((lower_bound(size) <= value && value <= upper_bound(size) && (value >= 0 || !is_natural)));
        }
      }
    }
  }
}

}  // namespace tensorc::testing
