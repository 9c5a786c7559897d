// Ops that read places in sorted data.

#include <bit>

#include "ir/fail.hpp"
#include "ir/types.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/indexing.hpp"
#include "kernels/promote.hpp"
#include "kernels/trace.hpp"

namespace tensorc {
namespace {

using namespace kernels;

/// In the order of `sort`.
Expr comes_before(const Expr& a, const Expr& b) { return (a < b) | (isnan(b) & ~isnan(a)); }

void require_fractions(const Expr& q) {
  if (ir::is_complex(q.dtype())) fail("quantile: q must be real, but is {}", describe(q));
  if (const std::optional<ir::Number> literal = as_literal(q)) {
    const double value = ir::as_complex(*literal).real();
    if (!(value >= 0 && value <= 1)) fail("quantile: q must be from 0 to 1, but is {}", value);
    return;
  }
  const Expr outward = astype(where(q >= 0, ceil(q), where(q < 0, floor(q), -1)), DType::i64);
  add_check({to_definition(outward), {0, 1}, "quantile: q, rounded away from zero, must be from 0 to 1"});
}

}  // namespace

Expr searchsorted(const Expr& a, const Expr& values, bool right) {
  if (a.rank() != 1) fail("searchsorted: needs a sorted vector, but got {}", describe(a));
  const std::int64_t count = a.shape()[0];
  const DType place = range_of(DType::i32).contains(ir::Wide{2} * count) ? DType::i32 : DType::i64;
  const Expr places = map_elements("searchsorted", {values}, [&](const Elements& e) {
    const Expr value = to_expr(e[0]);
    Expr passed = astype(0, place);
    for (std::uint64_t step = std::bit_floor(static_cast<std::uint64_t>(count)); step > 0; step /= 2) {
      const Expr last = passed + (step - 1);
      const Expr probe = to_expr({indexed_element(a, {at(last, {})}, TakeMode::clip)});
      passed =
          where((last < count) & (right ? ~comes_before(value, probe) : comes_before(probe, value)), last + 1, passed);
    }
    return at(passed, {});
  });
  return astype(places, DType::i64);
}

Expr interp(const Expr& x, const Expr& xp, const Expr& fp) {
  if (xp.rank() != 1 || fp.extents() != xp.extents() || xp.extents()[0] == 0)
    fail("interp: needs two vectors of one length, which is not 0, but got {} and {}", describe(xp), describe(fp));
  const Expr known = astype(xp, DType::f64);
  const Expr heights = astype(fp, promote(fp.dtype(), DType::f64));
  const Expr point = astype(x, DType::f64);
  const Expr after = searchsorted(known, point, true);
  const auto end = [&](const Expr& of, int back) { return take(of, after - back, 0, TakeMode::clip); };
  const Expr slope = (end(heights, 0) - end(heights, 1)) / (end(known, 0) - end(known, 1));
  const Expr is_level = (after == 0) | (after == xp.extents()[0]) | ((point == end(known, 1)) & ~isfinite(slope));
  const Expr forward = slope * (point - end(known, 1)) + end(heights, 1);
  // From an infinite height, that would be inf - inf.
  const Expr between = where(isinf(end(heights, 1)), end(heights, 1) + end(heights, 0), forward);
  return where(isnan(point), point, where(is_level, end(heights, 1), between));
}

Expr quantile(const Expr& a, const Expr& q, const Axes& axis, bool keepdims) {
  require_fractions(q);
  std::vector<int> reduced = axes_of("quantile", a, axis);
  std::ranges::sort(reduced);
  std::vector<int> order = without(axes_of("quantile", a, {}), reduced);
  order.insert(order.end(), reduced.begin(), reduced.end());
  Size count = 1;
  for (const int each : reduced) count = count * a.extents()[each];
  if (count == 0) fail("quantile: has no value over an empty axis of {}", describe(a));

  Sizes kept = without(a.extents(), reduced);
  if (keepdims) kept = merged(kept, reduced, Sizes(reduced.size(), 1));
  const auto rank = static_cast<int>(kept.size());
  const Expr rows = sort(reshape(transpose(a, order), merged(kept, {rank}, {count})));
  const DType dtype = common_type({astype(a, ir::is_inexact(a.dtype()) ? a.dtype() : DType::f64), q});
  const Expr sorted = astype(transpose(rows, merged(axes_of("quantile", item_along(rows, rank, 0), {}), {0}, {rank})),
                             ir::compute_type(dtype));

  const Expr position = astype(q, DType::f64) * (count - 1);
  const auto element = [&](const Expr& place) { return take(sorted, astype(place, DType::i64), 0, TakeMode::clip); };
  const Expr low = element(floor(position));
  const Expr high = element(ceil(position));
  Sizes leading = q.extents();
  leading.resize(q.rank() + rank, 1);
  const Expr weight = astype(reshape(position - floor(position), leading), sorted.dtype());
  // Each form is exact at its own end.
  const Expr between = where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight));
  return astype(where(isnan(sorted[-1]), sorted[-1], where(weight == 0, low, between)), dtype);
}

}  // namespace tensorc
