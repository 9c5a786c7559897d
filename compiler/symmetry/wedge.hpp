#pragma once

// The part of a symmetric tensor or sum that tells all the rest.

#include <functional>
#include <span>
#include <vector>

#include "compiler/analyze/permutations.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// The points at which some variables do not rise.
struct Wedge : Interchangeable {
  bool is_strict = false;  ///< Whether they fall, since all is zero where two are equal.
};

/// A definition, made from its wedges.
struct Replacement {
  ir::Definition result;
  ir::NodeSet<ir::Definition> parts{};   ///< The other new definitions.
  ir::NodeSet<ir::Definition> spared{};  ///< The maps that are now computed only in a wedge.
};

/// That the variables of a box are in this order.
ir::Scalar in_wedge(std::span<const int> variables, bool is_strict, const Sizes& extents);

/// A tensor's element, from the one in its wedges that `read` gives for a point of integers.
///
///     T[i, j] = where(i < j, -read(j, i), read(i, j))
ir::Scalar from_wedges(const Sizes& shape, std::span<const Wedge> wedges,
                       const std::function<ir::Scalar(std::span<const ir::Scalar>)>& read);

/// As a sum of negated terms would give it: 0 stays 0, and does not become -0.
ir::Scalar negated(const ir::Scalar& value);

/// A sum over wedges stands for the whole if its terms are weighted, and it is then scaled up. The factors are exact,
/// and no weight is over 1, so that no term overflows.
ir::Scalar weighted(const ir::Scalar& term, const Wedge& wedge, const Sizes& extents);
ir::Scalar scaled_up(const ir::Scalar& sum, std::span<const Wedge> wedges);

}  // namespace tensorc::compiler
