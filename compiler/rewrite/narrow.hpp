#pragma once

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

/// Gives each thin read of a tensor a definition of its own, over just the elements that it reads. The hull of a row
/// and a diagonal is everything, but each alone needs neither the work nor the memory of the whole.
///
///     P[i, j] = sum[k](A[i, k] * B[k, j]);  d[i] = P[i, i]  ->  d[i] = sum[k](A[i, k] * B[k, i])
ir::Program narrow(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
