#pragma once

// How much of the machine this process may use.

#include <cstdint>
#include <filesystem>
#include <limits>

namespace tensorc::runtime {

/// The tightest limits of a process's control groups and of those that they are nested in, in version 1 or 2.
struct GroupLimits {
  static constexpr std::int64_t none = std::numeric_limits<std::int64_t>::max();

  std::int64_t cores = none;  ///< The quota of CPU time, rounded up.
  std::int64_t memory_bytes = none;
};

/// Reads /proc/self and the groups' files below `root`. What cannot be read is no limit.
GroupLimits read_group_limits(const std::filesystem::path& root);

/// Those of the affinity mask, within a container's quota.
int usable_cores();

/// The machine's memory, within a container's limit.
std::int64_t usable_memory_bytes();

}  // namespace tensorc::runtime
