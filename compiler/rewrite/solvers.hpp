#pragma once

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

/// Halves each solver that the library should not take until it is made of products and small solvers. First, a
/// batch that shares a triangle becomes one wide right side, unless it is small.
///
///     cholesky([[A, .], [B, C]])  ->  L = cholesky(A);  W = solve(L, B^H);  [[L, 0], [W^H, cholesky(C - W^H W)]]
ir::Program cut_solvers(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
