#pragma once

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

/// Reorders chains of products, and moves factors into and out of sums, wherever the cost model finds the result
/// faster. Each grouping is costed with its own masks and symmetry. Not for `strict`.
///
/// New intermediates have at least the range of f32. The terms of a distributed sum, which may cancel, have twice the
/// digits; where that is too dear, the sum stays as it is.
///
///     (A @ B) @ v  ->  A @ (B @ v)
ir::Program regroup(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
