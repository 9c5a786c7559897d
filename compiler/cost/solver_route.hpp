#pragma once

// Which way a factorization or solve can go as it is: into one generated kernel, or to the library.

#include <cstdint>
#include <optional>

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

inline constexpr std::int64_t most_small_rows = 64;

/// The most columns that a small system of n rows has on its right. Negative if its triangle alone is too large.
std::int64_t room_beside(std::int64_t n, DType dtype, const Target& target);

/// Whether a call is for a kernel that takes each of its matrices whole. A Cholesky factor or a triangular solve is if
/// it is small, since a larger one is cut into such. Any other is if that beats the library, or there is none.
bool suits_kernel(const ir::Definition& call, const CostModel& cost);

/// Whether the library can still take such a call as it stands.
bool can_leave_to_library(const ir::Definition& call, const CostModel& cost);

/// What the target's library takes for all of its matrices, with writing them first, if it has the routine.
std::optional<double> library_seconds(const ir::Definition& call, const CostModel& cost);

/// What a call takes by its best route, unless it has none.
std::optional<double> seconds_for_call(const ir::Definition& call, const CostModel& cost);

}  // namespace tensorc::compiler
