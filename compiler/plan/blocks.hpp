#pragma once

// Which way a factorization or solve goes: to the library, into one generated kernel, or first into blocks.

#include <cstdint>
#include <optional>

#include "compiler/plan/cost.hpp"

namespace tensorc::compiler {

inline constexpr std::int64_t most_small_rows = 64;

/// Whether a generated kernel can hold each of a solver's matrices whole.
bool is_small(const ir::Definition& solver, const Target& target);

/// What potrf or trsm takes for all of its matrices, with writing them first, if the target's library can do it.
std::optional<double> library_seconds(const ir::Definition& solver, const CostModel& cost);

/// Halves each solver that the library should not take until it is made of products and small solvers. First, a
/// batch that shares a triangle becomes one wide right side, unless it is small.
///
///     cholesky([[A, .], [B, C]])  ->  L = cholesky(A);  W = solve(L, B^H);  [[L, 0], [W^H, cholesky(C - W^H W)]]
ir::Program cut_solvers(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
