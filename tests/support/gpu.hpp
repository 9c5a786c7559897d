#pragma once

// What this machine has of CUDA, for tests that must be skipped without it.

#include "runtime/cuda/cuda.hpp"
#include "tensorc/error.hpp"

namespace tensorc::testing {

template <typename Probe>
bool is_available(Probe probe) {
  try {
    return probe();
  } catch (const Error& error) {
    return error.kind() != Error::Kind::unavailable;
  }
}

inline bool has_gpu() {
  static const bool found = is_available([] { return runtime::cuda_device_count() > 0; });
  return found;
}

inline bool has_nvrtc() {
  static const bool found =
      is_available([] { return !runtime::compile_to_ptx("", compiler::cuda_target(75)).empty(); });
  return found;
}

}  // namespace tensorc::testing
