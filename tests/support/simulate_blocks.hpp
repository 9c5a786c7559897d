#pragma once

#include <vector>

#include "compiler/target.hpp"
#include "tensorc/function.hpp"

namespace tensorc::testing {

/// Runs a program of packed and row-major tensors on the host, as it is planned for a GPU that has no library. Every
/// access is checked.
std::vector<Tensor> simulate_blocks(const Function& function, std::vector<Tensor> operands, compiler::Target target);

}  // namespace tensorc::testing
