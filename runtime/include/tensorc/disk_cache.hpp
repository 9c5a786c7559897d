#pragma once

// Compiled kernels are also kept on disk, so that a later process need not compile them again.

#include <cstdint>
#include <string>

#include "tensorc/visibility.h"

namespace tensorc {

struct DiskCacheInfo {
  std::string folder;  ///< Empty if the cache is turned off.
  std::int64_t entries = 0;
  std::int64_t bytes = 0;
  std::int64_t limit_bytes = 0;
};

TENSORC_API DiskCacheInfo disk_cache_info();

/// Removes tensorc's entries, and nothing else that the folder holds. Throws if one cannot be removed.
TENSORC_API void clear_disk_cache();

}  // namespace tensorc
