#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Whether some index in `value` is too long to substitute into another. Quotients and remainders that do not fold
/// double an index with each reshape.
bool has_intricate_index(const ir::Scalar& value);

}  // namespace tensorc::compiler
