#pragma once

// Masks as lists of conditions, which may read data.

#include <optional>
#include <vector>

#include "ir/tile/kernel.hpp"

namespace tensorc::compiler {

using Literals = std::vector<ir::tile::Literal>;

/// Adds those that are new, and keeps the list in a fixed order. One may read what only those before it keep in bounds.
void add_literals(Literals& literals, const Literals& more);

/// `value` where all literals hold, and otherwise `fill`.
ir::Scalar where_all(const Literals& literals, const ir::Scalar& value, double fill);

/// If a value is a select with `fill` on one side, its other side. The condition goes to `masks`.
std::optional<ir::Scalar> under_mask(const ir::Scalar& value, double fill, Literals& masks);

}  // namespace tensorc::compiler
