#pragma once

// NVIDIA GPUs. The driver, NVRTC and cuBLAS are each opened at first use; what is missing, in this build or on this
// machine, is reported as an `Error` of kind `unavailable` that says what to install.

#include <memory>
#include <string>

#include "runtime/backend.hpp"

namespace tensorc::runtime {

/// Throws, saying why, if CUDA cannot be used at all.
int cuda_device_count();

std::unique_ptr<Backend> make_cuda_backend(int index);

/// Compiles CUDA C++ to PTX text. It needs NVRTC, but no GPU or driver.
std::string compile_to_ptx(const std::string& source, const compiler::Target& target);

}  // namespace tensorc::runtime
