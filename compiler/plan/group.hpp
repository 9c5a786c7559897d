#pragma once

#include <vector>

#include "compiler/fuse/regions.hpp"
#include "compiler/plan/stages.hpp"

namespace tensorc::compiler {

/// Local placement: finds the parts of a program that take a batch of small matrices through products and solves item
/// by item, and that are faster as one kernel each, also than the `regions` would be. No two groups depend on each
/// other both ways.
std::vector<Group> find_groups(const ir::Program& program, std::span<const Region> regions, const Layouts& layouts,
                               const CostModel& cost);

}  // namespace tensorc::compiler
