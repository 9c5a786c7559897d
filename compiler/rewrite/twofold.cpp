#include "compiler/rewrite/twofold.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

Scalar plus(const Scalar& a, const Scalar& b) { return ir::binary(Op::add, a, b); }
Scalar minus(const Scalar& a, const Scalar& b) { return ir::binary(Op::sub, a, b); }
Scalar times(const Scalar& a, const Scalar& b) { return ir::binary(Op::mul, a, b); }
Scalar plus_any(const Scalar& a, const std::optional<Scalar>& b) { return b ? plus(a, *b) : a; }

/// Two numbers of 26 bits, whose products are exact (Veltkamp).
std::pair<Scalar, Scalar> halves_of(const Scalar& x) {
  const Scalar scaled = times(x, ir::constant(0x1p27 + 1, x.dtype()));
  const Scalar upper = minus(scaled, minus(scaled, x));
  return {upper, minus(x, upper)};
}

bool is_power_of_two(const Twofold& x) {
  int exponent = 0;
  return !x.low && x.high.op() == Op::constant &&
         std::abs(std::frexp(std::get<double>(x.high.value()), &exponent)) == 0.5;
}

}  // namespace

Scalar Twofold::rounded() const {
  if (!low) return high;
  const Scalar infinity = ir::constant(std::numeric_limits<double>::infinity(), high.dtype());
  return plus(high, masked(ir::binary(Op::less, ir::unary(Op::abs, *low), infinity), *low));
}

// Knuth's TwoSum.
Twofold twofold_sum(const Twofold& a, const Twofold& b) {
  const Scalar sum = plus(a.high, b.high);
  const Scalar from_b = minus(sum, a.high);
  const Scalar error = plus(minus(a.high, minus(sum, from_b)), minus(b.high, from_b));
  return {sum, plus_any(plus_any(error, a.low), b.low)};
}

// Dekker's product.
Twofold twofold_product(const Twofold& a, const Twofold& b) {
  const Scalar product = times(a.high, b.high);
  if (is_power_of_two(b)) return {product, a.low ? std::optional(times(*a.low, b.high)) : std::nullopt};
  const auto [a1, a2] = halves_of(a.high);
  const auto [b1, b2] = halves_of(b.high);
  Scalar low = plus(plus(plus(minus(times(a1, b1), product), times(a1, b2)), times(a2, b1)), times(a2, b2));
  if (a.low) low = plus(low, times(*a.low, b.high));
  if (b.low) low = plus(low, times(plus_any(a.high, a.low), *b.low));
  return {product, low};
}

// Adding a large number and taking it away again rounds each term to one grid, on which all their sums lie (Rump).
std::vector<ir::Definition> twofold_reduction(const ir::Definition& sum, const Scalar& condition, const Twofold& term) {
  const auto sum_of = [&](const Scalar& value) { return sum.with_body(masked(condition, value)); };
  const ir::Definition bound = sum_of(ir::unary(Op::abs, term.high));
  const Scalar large = times(ir::whole_load(bound), ir::constant(4.0, sum.dtype()));
  // It is spelled out that 0 stays 0, so that absent blocks do.
  const Scalar on_grid =
      masked(ir::binary(Op::not_equal, term.high, ir::zero(sum.dtype())), minus(plus(large, term.high), large));
  return {bound, sum_of(on_grid), sum_of(plus_any(minus(term.high, on_grid), term.low))};
}

}  // namespace tensorc::compiler
