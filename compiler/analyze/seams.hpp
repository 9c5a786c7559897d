#pragma once

// A reshape merges axes, and leaves divisions where the tensor below is not laid out as one run. Cutting the variable
// at that seam gives the strides back, so that vectors and transpositions apply:
//
//     y[i < 12] = A[i % 3, i // 3]   ->   y[3 * p + q] = A[q, p] for p < 4 and q < 3

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/analyze/variables.hpp"

namespace tensorc::compiler {

struct Seam {
  int variable;
  Size inner;  ///< The extent of its fast part, which divides its own.

  /// The extents once the fast part follows the slow one.
  Sizes cut(Sizes extents) const;
  /// What each variable of a box with these extents is, in the variables of `cut(extents)`.
  std::vector<ir::Index> values(const Sizes& extents) const;
};

/// A cut of one of the `allowed` variables that rids `offset` of a division.
std::optional<Seam> find_seam(const ir::Index& offset, const Sizes& extents, VariableSet allowed);

}  // namespace tensorc::compiler
