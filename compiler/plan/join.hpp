#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "compiler/plan/place.hpp"

namespace tensorc::compiler {

/// Gives generated kernels that go over the same points one kernel with several results (`joint.hpp`). The last
/// `checks` of the outputs are faults, whose kernels stay apart. So does one that saves much by writing over a
/// `donated` input.
std::vector<Stored> join_kernels(std::vector<Stored> stored, std::size_t checks, std::span<const int> donated,
                                 const CostModel& cost);

}  // namespace tensorc::compiler
