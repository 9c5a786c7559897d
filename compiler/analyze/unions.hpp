#pragma once

// A mask that is far less than the zone around it, as a union of zones. A first row with a subdiagonal is two. Blocks
// along a diagonal are one, in the digits of the variables:
//
//     i // 8 == j // 8   is   p == r,  with i = 8 * p + q and j = 8 * r + s

#include <optional>
#include <span>
#include <vector>

#include "compiler/analyze/variables.hpp"
#include "ir/tensor/program.hpp"
#include "ir/zone.hpp"

namespace tensorc::compiler {

/// A union of more zones than this counts as its hull.
inline constexpr std::size_t most_zones = 64;

/// The variables of a box, each cut into one or more digits, which keep their order.
struct Digits {
  Sizes extents;
  std::vector<int> owners;           ///< For each digit, its variable.
  std::vector<ir::Index> values;     ///< Each digit, in the variables.
  std::vector<ir::Index> variables;  ///< Each variable, in the digits. A last block may reach beyond its extent.
};

struct Union {
  Digits digits;
  std::vector<ir::Zone> zones;  ///< Over the digits. They do not overlap.

  /// How many values these variables take together in it, at most.
  double volume_over(VariableSet variables = ~VariableSet{0}) const;
};

/// Whether a condition on indices has a form that no zone expresses.
bool may_be_union(const ir::Scalar& condition);

/// Zones that hold all points of `around` at which `condition` does, if a few leave out a good part of it.
std::optional<Union> thin_union(const ir::Scalar& condition, const ir::Zone& around);

/// Whether one condition on indices is known to hold wherever another does, in the box `extents`.
bool implies(const ir::Scalar& premise, const ir::Scalar& conclusion, const Sizes& extents);

/// A condition on the axes of `shape`, which holds at `subscripts` wherever `condition` does in the box `extents`.
ir::Scalar image_of(const ir::Scalar& condition, const Sizes& extents, std::span<const ir::Index> subscripts,
                    const Sizes& shape);

}  // namespace tensorc::compiler
