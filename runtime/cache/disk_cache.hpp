#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "ir/digest.hpp"
#include "tensorc/disk_cache.hpp"

namespace tensorc::runtime {

/// Values by key, one file each, shared without locks by any number of threads and processes of one user.
/// Whatever is wrong with the folder or an entry, `find` only misses and `store` only does nothing.
class DiskCache {
 public:
  /// One that is turned off.
  DiskCache() = default;
  DiskCache(const std::filesystem::path& folder, std::int64_t limit_bytes);

  static DiskCache from_environment();

  const std::filesystem::path& folder() const { return folder_; }
  std::int64_t limit_bytes() const { return limit_bytes_; }
  bool is_on() const { return !folder_.empty(); }

  std::optional<std::string> find(const ir::Digest& key) const;
  /// Now and then, this also evicts the entries that have gone unused for longest.
  void store(const ir::Digest& key, std::string_view value) const;

  DiskCacheInfo info() const;
  void clear() const;

 private:
  std::filesystem::path path_of(const ir::Digest& key) const;
  void trim() const;

  std::filesystem::path folder_;
  std::int64_t limit_bytes_ = 0;
};

}  // namespace tensorc::runtime
