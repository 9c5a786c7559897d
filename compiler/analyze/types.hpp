#pragma once

#include "compiler/target.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Fails if the program stores or computes in a type that the target lacks. It leaves 64-bit integers that are
/// computed to `narrow_integers`.
void require_types(const ir::Program& program, const Target& target);

}  // namespace tensorc::compiler
