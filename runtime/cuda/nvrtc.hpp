#pragma once

#include <string>

#include "compiler/target.hpp"

namespace tensorc::runtime::cuda {

/// Machine code for the target, by the NVRTC of CUDA `major` or an older one. Calls may run in parallel.
std::string compile_to_cubin(const std::string& source, const compiler::Target& target, int major);

/// Tells apart all releases of NVRTC and all options that `compile_to_cubin` may use. It opens the library, but does
/// not start the compiler.
std::string nvrtc_identity(const compiler::Target& target, int major);

}  // namespace tensorc::runtime::cuda
