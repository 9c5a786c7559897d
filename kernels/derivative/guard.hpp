#pragma once

// Where an element has any effect on the result. Elsewhere its derivative is 0 by selection, and not by a product with
// 0, which would let a NaN through: `where(x > 0, sqrt(x), 0)` has the gradient `where(x > 0, g / (2 * sqrt(x)), 0)`.

#include <functional>
#include <span>
#include <vector>

#include "kernels/derivative/arithmetic.hpp"

namespace tensorc::kernels::derivative {

struct Condition {
  Scalar holds;
  /// Whether it hides data, as `where(valid, x, 0)` does, and does not just choose between two formulas. Only then is
  /// it worth a masked copy of the other factor of a product.
  bool hides = true;

  friend bool operator==(const Condition&, const Condition&) = default;
};

/// All of these must hold. Each may be evaluated only where those before it do.
using Guard = std::vector<Condition>;

/// A value that may be evaluated only where its guard holds, and is 0 elsewhere.
struct Guarded {
  Scalar value;
  Guard guard{};
};

inline bool uses_only(const Scalar& value, std::uint64_t variables) { return (value.variables() & ~variables) == 0; }

/// `value` where the guard holds, and 0 elsewhere.
Scalar masked(const Scalar& value, std::span<const Condition> guard);

/// The guard as one bool.
Scalar truth_of(std::span<const Condition> guard);

/// A guard that holds wherever one of these does, over a box of these extents.
Guard either(std::span<const Guard> guards, const Sizes& domain);

/// The sum, which may be evaluated only where its guard holds.
Guarded sum_of(std::span<const Guarded> terms, const Sizes& domain);

/// The conditions that pass a test, less those that cannot be evaluated without one that fails it.
Guard conditions_that(const Guard& guard, const std::function<bool(const Condition&)>& passes);

/// What the guard tells of these variables alone, which are bits. Of `valid[i] & valid[j]` it tells `valid[i]` of i.
Guard projected(const Guard& guard, std::uint64_t variables);

/// Without the conditions that follow from earlier ones, over a box of these extents.
Guard without_repeats(const Guard& guard, const Sizes& domain);

}  // namespace tensorc::kernels::derivative
