#pragma once

// The list of passes in its two stages, which `compile` runs one after the other. In a program with block-sparse
// tensors, what can stay in blocks is taken out between them (`sparse/plan.hpp`).

#include <string>
#include <vector>

#include "compiler/compile.hpp"
#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

struct Restructured {
  ir::Program program;  ///< After its results it has an output for each of the checks.
  std::vector<ir::Check> checks{};
  std::vector<std::string> notes{};  ///< The identities of linear algebra that it uses.
};

/// Decides what to compute. No pass of this stage depends on a layout.
Restructured restructure(const ir::Program& program, const CostModel& cost, const PassObserver& observer = {});

/// Decides how: forms tile kernels, places each tensor, and lowers the kernels.
symbolic::Plan plan_steps(Restructured restructured, std::span<const TensorLayout> inputs,
                          std::span<const TensorLayout> results, const CostModel& cost,
                          const PassObserver& observer = {}, std::span<const int> donated = {});

}  // namespace tensorc::compiler
