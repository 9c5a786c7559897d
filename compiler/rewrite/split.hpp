#pragma once

#include "compiler/cost/cost.hpp"
#include "compiler/cost/layouts.hpp"

namespace tensorc::compiler {

/// Splits each reduction that has too few results to keep the machine busy, or whose loads run different ways. The
/// parts are stored and then combined in a fixed order, so the result is the same every time.
///
///     s = sum[k < 1000000](x[k])  ->  P[c < 62] = sum[k < 16384](where(..., x[16384 * c + k], 0));  s = sum[c](P[c])
///
/// A reduction over a narrow band is instead made to run across the band alone, so that it is short and unrolls. One
/// over axes that a reshape has merged is first cut at their seams. Those that are `left_whole` stay as they are.
ir::Program split_reductions(const ir::Program& program, const Layouts& layouts,
                             const ir::NodeSet<ir::Definition>& left_whole, const CostModel& cost);

}  // namespace tensorc::compiler
