#pragma once

// A scatter goes the cheapest of three ways: as the reduction that it means, by `updates` in memory, or by sorting it
// into `segments`. The choice never depends on a CPU's threads, and so neither do the bits of the result.

#include "compiler/cost/cost.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Makes a reduction of each scatter that is cheapest as one, such as one with few terms or few places. It also does
/// the opposite, with sum[k](where(p[k] == i, V[k], 0)).
ir::Program choose_scatters(const ir::Program& program, const CostModel& cost);

/// Turns each scatter into ordinary definitions, and scatters whose `Collisions` are settled.
ir::Program expand_scatters(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
