#pragma once

#include <string_view>

#include "runtime/system/shared_library.hpp"

namespace tensorc::runtime::cuda {

/// The major versions of CUDA whose libraries can be used.
inline constexpr int oldest_major = 12;
inline constexpr int newest_major = 13;

/// A part of the Toolkit, such as "cublas", from CUDA `major` or an older one. A copy that the process already has
/// comes first; then those of `set_cuda_folders`, the loader's own path, CUDA_HOME, and the Toolkit that tensorc was
/// built with.
SharedLibrary open_toolkit_library(std::string_view stem, int major);

}  // namespace tensorc::runtime::cuda
