#pragma once

#include "compiler/analyze/permutations.hpp"
#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

/// Reads each symmetric or antisymmetric product that goes to the library through its lower triangle, so that only
/// that is demanded. This also makes it exactly symmetric, which the library does not promise. A generated product is
/// so as it is.
///
///     G[i, j] = where(j <= i, P[i, j], P[j, i])
ir::Program mirror_products(const ir::Program& program, const CostModel& cost);

/// What a product then takes.
double mirrored_seconds(const ir::Definition& product, const Mirror& mirror, const CostModel& cost);

}  // namespace tensorc::compiler
