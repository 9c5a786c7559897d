#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::ir {

/// Checks what constructors cannot: that inputs are the program's own, that each variable belongs to its definition
/// and has its extent, and that no load is certain to leave its tensor. Throws an internal error if not.
void verify(const Program& program);

}  // namespace tensorc::ir
