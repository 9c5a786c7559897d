#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Takes the parts of a concatenation one by one through its maps and reductions, if one of them is a product that is
/// far larger than its factors. That part then has reductions of its own, and can be streamed. Not for `strict`.
///
///     C[i, j < 9] = where(j < 8, S[i, j], b[i]);  m[i] = max[j](C[i, j])
///  -> m[i] = maximum(max[j < 8](S[i, j]), b[i])
ir::Program split_concatenations(const ir::Program& program);

}  // namespace tensorc::compiler
