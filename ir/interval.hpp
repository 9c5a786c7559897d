#pragma once

#include "ir/size/size.hpp"

namespace tensorc::ir {

/// The integers from `lo` to `hi`, both included.
struct Interval {
  Size lo = 0;
  Size hi = 0;

  bool empty() const { return lo > hi; }
  Size size() const { return max_of(hi - lo + 1, 0); }
  /// False may also mean that it depends on symbolic sizes.
  bool contains(const Interval& other) const { return surely(lo <= other.lo) && surely(other.hi <= hi); }

  friend bool operator==(const Interval&, const Interval&) = default;
};

inline Interval intersect(const Interval& a, const Interval& b) { return {max_of(a.lo, b.lo), min_of(a.hi, b.hi)}; }

inline Hasher& operator<<(Hasher& hasher, const Interval& range) { return hasher << range.lo << range.hi; }

}  // namespace tensorc::ir
