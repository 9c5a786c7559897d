#pragma once

#include <chrono>
#include <ctime>

namespace tensorc::runtime {

/// A steady time that moves in steps of a few milliseconds, and takes only a few nanoseconds to read.
inline std::chrono::nanoseconds coarse_time() noexcept {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace tensorc::runtime
