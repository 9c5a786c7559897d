#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Turns each scatter into definitions that kernels can compute.
ir::Program expand_scatters(const ir::Program& program);

}  // namespace tensorc::compiler
