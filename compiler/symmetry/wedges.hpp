#pragma once

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

/// Computes symmetric tensors, and sums of symmetric terms, only in their wedges, where that is faster. A product for
/// the library is packed (`packed_product.hpp`), and anything else is masked. A product whose terms cancel in pairs
/// only looks for NaN. Not for `strict`.
///
///     y[a] = sum[c, d](V[a, c, d] * D[c, d])  ->  2 * sum[c, d](where(d < c, V[a, c, d] * D[c, d], 0))
ir::Program keep_to_wedges(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
