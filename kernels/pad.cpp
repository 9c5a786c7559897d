#include "ir/fail.hpp"
#include "kernels/build.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;

template <typename Pair>
std::vector<Pair> for_each_axis(std::string_view parameter, const std::vector<Pair>& pairs, const Expr& a) {
  if (pairs.size() == 1) return std::vector<Pair>(a.rank(), pairs[0]);
  if (std::ssize(pairs) != a.rank()) fail("pad: {} has {} pairs for {}", parameter, pairs.size(), describe(a));
  return pairs;
}

std::vector<std::pair<Size, Size>> checked_widths(const std::vector<std::pair<Size, Size>>& pad_width, const Expr& a) {
  std::vector<std::pair<Size, Size>> widths = for_each_axis("pad_width", pad_width, a);
  for (const auto& [before, after] : widths) {
    if (before < 0 || after < 0)
      fail("pad: the widths ({}, {}) for {} must not be negative", before, after, describe(a));
  }
  return widths;
}

ir::Scalar padding(const Expr& value, DType dtype) {
  require_scalar("pad", "each of constant_values", value);
  return promoted("pad", element_at(value, {}), dtype);
}

/// The `count` slices from position `first` on, of an axis that goes on beyond both of its ends.
Expr continuation(const Expr& a, int axis, const Size& first, const Size& count, PadMode mode) {
  const Size n = a.extents()[axis];
  Sizes shape = a.extents();
  shape[axis] = count;
  return define("pad", shape, [&](Indices i) {
    const auto slice = [&](const ir::Index& place) { return at(a, merged(without(i, {axis}), {axis}, {place})); };
    if (mode == PadMode::edge || n == 1) return slice(first < 0 ? Size(0) : n - 1);
    if (mode == PadMode::wrap) return slice(floor_mod(i[axis] + first, n));
    const Size period = mode == PadMode::reflect ? 2 * n - 2 : 2 * n;
    const ir::Index place = floor_mod(i[axis] + first, period);
    const ir::Index mirrored = ir::Index(mode == PadMode::reflect ? period : period - 1) - place;
    return ir::select(ir::at_most(place, n - 1), slice(place), slice(mirrored));
  });
}

}  // namespace

Expr pad(const Expr& a, const std::vector<std::pair<Size, Size>>& pad_width,
         const std::vector<std::pair<Expr, Expr>>& constant_values) {
  const auto widths = checked_widths(pad_width, a);
  const auto values = for_each_axis("constant_values", constant_values, a);
  Sizes shape = a.extents();
  for (int axis = 0; axis < a.rank(); ++axis)
    shape[axis] = checked_extent("pad", widths[axis].first + shape[axis] + widths[axis].second);
  return define("pad", shape, [&](Indices i) {
    for (int axis = 0; axis < a.rank(); ++axis) i[axis] = i[axis] - widths[axis].first;
    ir::Scalar element = at(a, i);
    // Later axes are tested first, so the corners take their values, as in NumPy.
    for (int axis = 0; axis < a.rank(); ++axis) {
      if (widths[axis].first > 0) {
        element = ir::select(ir::at_most(0, i[axis]), element, padding(values[axis].first, a.dtype()));
      }
      if (widths[axis].second > 0) {
        element =
            ir::select(ir::at_most(i[axis], a.extents()[axis] - 1), element, padding(values[axis].second, a.dtype()));
      }
    }
    return element;
  });
}

Expr pad(const Expr& a, const std::vector<std::pair<Size, Size>>& pad_width, PadMode mode) {
  const auto widths = checked_widths(pad_width, a);
  Expr padded = unchanged(a);
  for (int axis = 0; axis < a.rank(); ++axis) {
    const auto [before, after] = widths[axis];
    if (before == 0 && after == 0) continue;
    const Size n = a.extents()[axis];
    if (n == 0) fail("pad: axis {} of {} is empty, so only constants can pad it", axis, describe(a));
    padded = concat(
        {continuation(padded, axis, -before, before, mode), padded, continuation(padded, axis, n, after, mode)}, axis);
  }
  return padded;
}

}  // namespace tensorc
