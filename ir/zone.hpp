#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/index.hpp"

namespace tensorc::ir {

/// A set of points in a box, given by constraints `x - y <= c` and `lo <= x <= hi`: a difference-bound matrix.
/// Triangles, bands, diagonals, slices and single entries are all zones. Axis n is index variable n.
class Zone {
 public:
  /// The whole box.
  explicit Zone(const Sizes& extents);
  static Zone nothing(const Sizes& extents);

  int rank() const { return static_cast<int>(extents_.size()); }
  const Sizes& extents() const { return extents_; }
  bool empty() const { return empty_; }
  bool is_whole() const;
  bool is_symbolic() const {
    return std::ranges::any_of(limits_, &Size::is_symbolic) || std::ranges::any_of(extents_, &Size::is_symbolic);
  }

  /// Keeps the points where `index >= 0`. Returns whether that was exact; if not, some other points stay too.
  bool constrain(const Index& index);
  void restrict(int axis, const Interval& range);

  /// Bounds on values over a zone that is not empty. They are tight for an axis and for a difference of two.
  Interval bounds(const Index& index) const;
  Interval range(int axis) const { return {-limit(0, axis + 1), limit(axis + 1, 0)}; }
  Interval difference(int a, int b) const { return {-limit(b + 1, a + 1), limit(a + 1, b + 1)}; }

  /// False may also mean that it depends on symbolic sizes.
  bool contains(const Zone& other) const;
  friend Zone intersect(const Zone& a, const Zone& b);
  /// The least zone that holds both.
  friend Zone hull(const Zone& a, const Zone& b);
  friend bool operator==(const Zone& a, const Zone& b) { return a.contains(b) && b.contains(a); }

  /// A zone in the box `extents` that holds `subscripts` at every point of this one.
  Zone image(std::span<const Index> subscripts, const Sizes& extents) const;

  /// Indices that are all `>= 0` just in this zone. None is implied by the box and the others.
  std::vector<Index> constraints() const;

  /// The number of points: exact for a box, and otherwise an estimate within a few percent.
  double volume() const;

 private:
  /// The greatest value of node a minus node b, where node 0 is zero and node n + 1 is axis n.
  const Size& limit(int a, int b) const { return limits_[a * (extents_.size() + 1) + b]; }
  Size& limit(int a, int b) { return limits_[a * (extents_.size() + 1) + b]; }
  void tighten(int a, int b, const Size& bound);
  /// The same, unless that would need a guard.
  void tighten_if_sure(int a, int b, const Size& bound);

  Sizes extents_;
  Sizes limits_;  ///< Always closed: no limit is weaker than a path of others.
  bool empty_ = false;
};

}  // namespace tensorc::ir
