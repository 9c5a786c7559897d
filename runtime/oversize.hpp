#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "compiler/target.hpp"
#include "tensorc/error.hpp"

namespace tensorc::runtime {

/// A device cannot run a kernel that is within its target's limits. Only compiling it shows that, as when it needs too
/// many registers for its threads.
struct OversizeKernel : Error {
  OversizeKernel(const std::string& message, int threads, std::int64_t bytes)
      : Error(message, Kind::unavailable), most_threads(threads), local_bytes(bytes) {}

  int most_threads;  ///< The limits to plan for instead, as is `local_bytes`.
  std::int64_t local_bytes;
};

/// Calls `load(target)`, which plans and loads kernels, with ever lower limits until those all fit.
template <typename Load>
auto load_to_fit(const compiler::Target& target, const Load& load) -> decltype(load(target)) {
  compiler::Target lower;
  try {
    return load(target);
  } catch (const OversizeKernel& kernel) {
    if (kernel.most_threads >= target.most_threads && kernel.local_bytes >= target.local_bytes) throw;
    lower = target;
    lower.most_threads = std::min(target.most_threads, kernel.most_threads);
    lower.local_bytes = std::min(target.local_bytes, kernel.local_bytes);
  }
  return load_to_fit(lower, load);
}

}  // namespace tensorc::runtime
