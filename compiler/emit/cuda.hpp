#pragma once

// What whoever compiles and launches the output of `emit_cuda` must agree with it on.

#include <cstdint>

#include "compiler/target.hpp"
#include "ir/loop/kernel.hpp"

namespace tensorc::compiler {

/// 90 for "sm_90".
int cuda_capability(const Target& target);

/// The shared memory that a launch must ask for: none, unless the kernel has more than CUDA lets it declare.
std::int64_t dynamic_shared_bytes(const ir::loop::Kernel& kernel);

}  // namespace tensorc::compiler
