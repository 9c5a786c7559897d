#pragma once

#include <span>
#include <vector>

#include "ir/tensor/program.hpp"
#include "tests/support/estimate.hpp"

namespace tensorc::testing {

/// One matrix of a solver, from that of its body. The errors come from perturbation theory, since a running analysis
/// would grow with each row.
std::vector<Estimate> estimate_solver(const ir::Definition& solver, std::span<const Estimate> body);

}  // namespace tensorc::testing
