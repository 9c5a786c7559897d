#pragma once

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

/// Reads each symmetric product that goes to the library through its lower triangle, so that only that is demanded.
/// This also makes it exactly symmetric, which the library does not promise. A generated product is so as it is.
///
///     G[i, j] = where(j <= i, P[i, j], P[j, i])
ir::Program mirror_products(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
