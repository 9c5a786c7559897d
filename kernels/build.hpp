#pragma once

// What ops are written with. `op` is always the name that messages and dumps give.

#include <algorithm>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/wide.hpp"
#include "kernels/node.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::kernels {

using Indices = std::vector<ir::Index>;

/// Throws unless a tensor can have this shape.
void check_shape(std::string_view op, const Sizes& shape);
/// Throws unless an axis can have this extent.
Size checked_extent(std::string_view op, const Size& extent);
void require_rank_at_least(std::string_view op, const Expr& a, int rank);
void require_square(std::string_view op, const Expr& a);
void require_scalar(std::string_view op, std::string_view parameter, const Expr& a);

/// The tensor `T[i] = body(i)`.
Expr define(std::string_view op, const Sizes& shape, const std::function<ir::Scalar(Indices)>& body);

/// The tensor `T[i] = the combination of body(i, k) over k`, or of `body(i)` alone if `reduced` has no axes.
Expr define_reduction(std::string_view op, const Sizes& shape, ir::Op combiner, const Sizes& reduced,
                      const std::function<ir::Scalar(Indices)>& body);

/// The result of an op that leaves `a` as it is. Like that of any other op, it is dense.
Expr unchanged(const Expr& a);

/// The element `a[subscripts]`.
ir::Scalar at(const Expr& a, Indices subscripts);

/// `axis` counted from the front. It is an axis of `a`, or of a result that has `added` more axes.
int axis_of(std::string_view op, const Expr& a, int axis, int added = 0);
/// Likewise for several, which must differ.
std::vector<int> axes_of(std::string_view op, const Expr& a, const Axes& axes, int added = 0);
std::pair<int, int> axis_pair_of(std::string_view op, const Expr& a, int first, int second, int added = 0);

/// A subscript on one axis, which is counted from the front.
Expr slice_along(const Expr& a, int axis, const Slice& slice);
Expr item_along(const Expr& a, int axis, std::int64_t position);

/// The extents before those of the matrices.
Sizes batch_of(const Expr& a);
/// The shape that both broadcast to, if any.
std::optional<Sizes> broadcast(const Sizes& a, const Sizes& b);
/// The subscripts into `shape` of the element that broadcasts to position `i`.
Indices broadcast_subscripts(const Sizes& shape, const Indices& i);

/// `items` without those at `positions`.
template <typename Item>
std::vector<Item> without(const std::vector<Item>& items, const std::vector<int>& positions) {
  std::vector<Item> rest;
  for (int n = 0; n < std::ssize(items); ++n) {
    if (std::ranges::find(positions, n) == positions.end()) rest.push_back(items[n]);
  }
  return rest;
}

/// The inverse of `without`: `placed[n]` goes to `positions[n]`, and `rest` fills the other places in order.
template <typename Item>
std::vector<Item> merged(const std::vector<Item>& rest, const std::vector<int>& positions,
                         const std::vector<Item>& placed) {
  std::vector<Item> items;
  auto next = rest.begin();
  for (int n = 0; n < std::ssize(rest) + std::ssize(positions); ++n) {
    const auto found = std::ranges::find(positions, n);
    items.push_back(found == positions.end() ? *next++ : placed[found - positions.begin()]);
  }
  return items;
}

}  // namespace tensorc::kernels
