#pragma once

// What the ops share whose subscripts are tensors of integers.

#include <string_view>
#include <variant>
#include <vector>

#include "kernels/build.hpp"

namespace tensorc::kernels {

/// Throws unless they are integers. If any is used, also checks them against an axis of `a` as the mode says.
void require_indices(std::string_view op, const Expr& a, int axis, const Expr& indices, TakeMode mode, bool are_used);

/// The shape that they all broadcast to.
Sizes joint_shape(std::string_view op, const std::vector<Expr>& indices);

/// The element of `a` at subscripts that are each an index, or an integer that the mode applies to.
ir::Scalar indexed_element(const Expr& a, const std::vector<std::variant<ir::Index, ir::Scalar>>& subscripts,
                           TakeMode mode);

}  // namespace tensorc::kernels
