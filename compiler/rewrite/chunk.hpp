#pragma once

#include <optional>

#include "compiler/cost/cost.hpp"
#include "compiler/rewrite/distribute.hpp"

namespace tensorc::compiler {

/// Proposes a sum over a triangle in time and memory that are linear in its side. It applies wherever the two sides are
/// tied only by the mask and a decay d (analyze/decay.hpp), which in tril(Q @ K.mT) @ V is 1. Each chunk of C results
/// sums its own terms, and takes all earlier ones as a state R times a correction:
///
///     O[i] = sum[j](where(j <= i, f(i) * d(i, j) * g(j), 0))
///  -> R[a + 1] = d(C * a + C, C * a) * R[a] + sum[j in chunk a](d(C * a + C, j) * g(j))
///     O[i in chunk a] = sum[j in chunk a](where(j <= i, f(i) * d(i, j) * g(j), 0)) + f(i) * d(i, C * a) * R[a]
std::optional<ir::Definition> sum_by_chunks(const ir::Definition& sum, const IsFree& is_free, const CostModel& cost);

}  // namespace tensorc::compiler
