#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "runtime/backend.hpp"
#include "runtime/cache/disk_cache.hpp"
#include "runtime/cache/lru_cache.hpp"
#include "tensorc/function.hpp"

namespace tensorc::runtime {

/// Loaded kernels by their source and device. A kernel's code is freed once neither the cache nor a plan holds it.
class KernelCache {
 public:
  explicit KernelCache(std::size_t capacity, DiskCache disk = {}) : slots_(capacity), disk_(std::move(disk)) {}

  /// The one that all functions share.
  static KernelCache& global();

  /// From memory, or else from disk, or else compiled. Of the threads that race for a kernel, all but one wait.
  std::shared_ptr<const LoadedKernel> load(Backend& backend, const ir::loop::Kernel& kernel, const std::string& source);

  CacheInfo info() const;
  /// Leaves the disk as it is.
  void clear() { slots_.clear(); }

  DiskCache disk() const;
  void set_disk(DiskCache disk);

 private:
  struct Slot;

  std::unique_ptr<LoadedKernel> fetch(Backend& backend, const ir::loop::Kernel& kernel, const std::string& source);

  LruCache<Slot> slots_;
  DiskCache disk_;  ///< Guarded by `lock_of`.
  std::atomic<std::int64_t> compilations_ = 0;
  std::atomic<std::int64_t> hits_ = 0;
};

}  // namespace tensorc::runtime
