#pragma once

#include "compiler/target.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Fails if the program stores or computes in a type that the target lacks. Positions are i64 on every target.
void require_types(const ir::Program& program, const Target& target);

}  // namespace tensorc::compiler
