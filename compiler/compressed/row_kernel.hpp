#pragma once

#include "compiler/schedule/lower.hpp"

namespace tensorc::compiler {

/// The kernel for a map whose loads are from memory, or are of row sums at its own axes. Their rows lie along `axis`.
LoweredNest lower_row_sums(const Nest& nest, int axis, const Target& target);

}  // namespace tensorc::compiler
