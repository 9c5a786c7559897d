#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "kernels/node.hpp"

namespace tensorc::kernels {

using Elements = std::vector<Element>;

/// Applies `rule` to the broadcast operands. If all are single elements, so is the result: that is how literals stay
/// literals, and how index notation shares these ops.
Expr map_elements(std::string_view op, const std::vector<Expr>& operands,
                  const std::function<ir::Scalar(const Elements&)>& rule);

}  // namespace tensorc::kernels
