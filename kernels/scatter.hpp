#pragma once

#include <string>

#include "ir/tensor/scatter.hpp"

namespace tensorc::kernels {

/// The tensor of sums to which each point of the domain adds its term, at its subscripts, if `condition` holds there
/// and they are inside. The condition is on indices, and the term and the subscripts may read outside their tensors
/// where it does not hold. The result is a plain reduction or map if all the subscripts are plain variables.
ir::Definition scatter(std::string name, ir::Scatter parts, const ir::Scalar& condition);

}  // namespace tensorc::kernels
