#pragma once

#include <cstddef>

#include "tensorc/device.hpp"

namespace tensorc {

/// The caller's source of memory for results and workspaces, in place of tensorc's pool.
class TENSORC_API Allocator {
 public:
  static constexpr std::size_t alignment = 256;

  virtual ~Allocator();

  /// At least one byte, aligned to `alignment`, for use on `stream`. On failure it throws, or returns null.
  /// For OpenCL it may be a `cl_mem`.
  virtual void* allocate(std::size_t bytes, Device device, Stream stream) = 0;

  /// Gets the arguments that `allocate` got. Work on the memory may still be queued on `stream`.
  virtual void deallocate(void* memory, std::size_t bytes, Device device, Stream stream) noexcept = 0;
};

/// A device's pool keeps freed buffers for reuse, since fresh memory often costs more than the kernel that fills it.
struct PoolInfo {
  std::size_t held_bytes = 0;   ///< Free, and waiting for reuse.
  std::size_t limit_bytes = 0;  ///< The most that is held.
};

TENSORC_API PoolInfo pool_info(Device device);

/// A limit of 0 turns reuse off.
TENSORC_API void set_pool_limit(Device device, std::size_t bytes);

/// Gives all that the pool holds back to the system.
TENSORC_API void release_pool(Device device);

}  // namespace tensorc
