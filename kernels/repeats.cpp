// Ops that shift or repeat elements along an axis.

#include "ir/fail.hpp"
#include "kernels/build.hpp"

namespace tensorc {
namespace {

using namespace kernels;

/// Repeats along an axis: each element in turn, or else the whole.
Expr repeated(std::string_view op, const Expr& a, int axis, const Size& count, bool each_element) {
  if (count < 0) fail("{}: cannot repeat {} {} times", op, describe(a), count);
  if (count == 1) return unchanged(a);
  const int added = each_element ? axis + 1 : axis;
  const Expr spread =
      define(op, merged(a.extents(), {added}, {count}), [&](const Indices& i) { return at(a, without(i, {added})); });
  Sizes shape = a.extents();
  shape[axis] = shape[axis] * count;
  return reshape(spread, shape);
}

}  // namespace

Expr roll(const Expr& a, const Sizes& shift, const Axes& axis) {
  if (!axis.listed) return reshape(roll(reshape(a, {-1}), shift, 0), a.extents());
  const std::vector<int>& axes = *axis.listed;
  if (shift.size() != axes.size() && shift.size() != 1 && axes.size() != 1)
    fail("roll: got {} shifts for {} axes of {}", shift.size(), axes.size(), describe(a));
  Expr rolled = unchanged(a);
  for (std::size_t n = 0; n < (shift.size() == 1 ? axes.size() : shift.size()); ++n) {
    const int along = axis_of("roll", a, axes[n % axes.size()]);
    const Size extent = a.extents()[along];
    const Size& given = shift[n % shift.size()];
    // One turn more keeps the arithmetic on the least integers from saturating.
    const Size cut = extent - ir::floor_mod(surely(given < 0) ? given + extent : given, max_of(extent, 1));
    rolled = concat({slice_along(rolled, along, {cut}), slice_along(rolled, along, {0, cut})}, along);
  }
  return rolled;
}

Expr repeat(const Expr& a, Size repeats, std::optional<int> axis) {
  if (!axis) return repeat(reshape(a, {-1}), repeats, 0);
  return repeated("repeat", a, axis_of("repeat", a, *axis), repeats, true);
}

Expr tile(const Expr& a, const Sizes& reps) {
  Expr tiled = unchanged(a);
  while (tiled.rank() < std::ssize(reps)) tiled = tiled[NewAxis{}];
  int axis = tiled.rank() - static_cast<int>(reps.size());
  for (const Size& count : reps) tiled = repeated("tile", tiled, axis++, count, false);
  return tiled;
}

Expr sliding_window(const Expr& a, Size size, int axis) {
  axis = axis_of("sliding_window", a, axis);
  if (size < 0 || size > a.extents()[axis])
    fail("sliding_window: a window of {} does not fit along axis {} of {}", size, axis, describe(a));
  Sizes shape = a.extents();
  shape[axis] = shape[axis] - size + 1;
  shape.push_back(size);
  return define("sliding_window", shape, [&](Indices i) {
    i[axis] = i[axis] + i.back();
    i.pop_back();
    return at(a, i);
  });
}

}  // namespace tensorc
