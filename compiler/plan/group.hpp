#pragma once

#include <vector>

#include "compiler/cost/cost.hpp"
#include "compiler/plan/stages.hpp"

namespace tensorc::compiler {

/// Local placement: finds the parts of a program that take a batch of small matrices through products and solves item
/// by item, and that are faster as one kernel each. No two groups depend on each other both ways.
std::vector<Group> find_groups(const ir::Program& program, const Layouts& layouts, const CostModel& cost);

}  // namespace tensorc::compiler
