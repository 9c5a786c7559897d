#pragma once

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler::sparse {

/// Rewrites a program into the definitions that are worth computing one by one: views and cheap maps are inlined, a
/// diagonal or a row of a reduction is a reduction of its own, a sum of products has two factors, and none
/// has more reads than a kernel takes.
ir::Program prepare(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler::sparse
