#pragma once

#include <span>
#include <vector>

#include "ir/tensor/program.hpp"
#include "tests/support/estimate.hpp"

namespace tensorc::testing {

/// One item of a call, from those of its operands. The errors come from perturbation theory, since a running analysis
/// would grow with each row.
std::vector<Estimate> estimate_call(const ir::Definition& call, std::span<const std::vector<Estimate>> operands);

}  // namespace tensorc::testing
