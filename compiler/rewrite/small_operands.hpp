#pragma once

#include "compiler/cost/cost.hpp"
#include "compiler/cost/layouts.hpp"

namespace tensorc::compiler {

/// Copies each small input that a large kernel would gather again and again, into the order in which that reads it.
/// So too a column or a diagonal of a large one. The definitions that are `left_whole` stay as they are.
///
///     Y[n, c] = sum[a](X[n + a, c] * W[c, a])  ->  P[a, c] = W[c, a];  Y[n, c] = sum[a](X[n + a, c] * P[a, c])
ir::Program pack_small_operands(const ir::Program& program, const Layouts& layouts,
                                const ir::NodeSet<ir::Definition>& left_whole, const CostModel& cost);

}  // namespace tensorc::compiler
