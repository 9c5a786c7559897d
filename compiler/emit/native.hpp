#pragma once

// From the LLVM IR that `emit_llvm` gives to machine code, for the host's architecture or another.

#include <string>

#include "compiler/target.hpp"

namespace tensorc::compiler {

/// The bytes of a position-independent object file.
std::string compile_to_object(const std::string& source, const Target& target);

std::string compile_to_assembly(const std::string& source, const Target& target);

/// Makes x86-64 and AArch64 known to LLVM, once. The functions above do so themselves.
void register_architectures();

}  // namespace tensorc::compiler
