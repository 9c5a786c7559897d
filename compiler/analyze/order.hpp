#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// A total order of expressions, for operands that commute. Kernels are shared by their text, so it is the same for all
/// sizes, and for each layer of a model: it looks at the nearest difference, and at sizes only to break a tie.
bool precedes(const ir::Scalar& a, const ir::Scalar& b);

}  // namespace tensorc::compiler
