#pragma once

#include "compiler/emit/llvm_writer.hpp"

namespace tensorc::compiler::llvm_text {

/// Each lane as `ir::convert` gives it, with no call to a helper that the host's runtime library might lack.
Operand cast(const Operand& x, DType element);

}  // namespace tensorc::compiler::llvm_text
