#pragma once

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

/// Replaces each read of a map that only moves, masks or scales elements by the map's body, and simplifies everything.
/// What is left shows its products and masks, however they were written.
ir::Program inline_views(const ir::Program& program);

/// The same for every map that is cheaper to compute where it is read than to store and read back.
///
///     T[i, j] = exp(A[i, j]);  s[i] = sum[j](T[i, j])  ->  s[i] = sum[j](exp(A[i, j]))
ir::Program fuse(const ir::Program& given, const CostModel& cost);

}  // namespace tensorc::compiler
