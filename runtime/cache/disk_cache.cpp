// An entry is a file named after its key, which holds a checksum of the key and the value, and then the value.
// The time of its last modification is that of its last use.

#include "runtime/cache/disk_cache.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "ir/fail.hpp"
#include "ir/interval.hpp"
#include "runtime/system/private_file.hpp"
#include "runtime/system/settings.hpp"

namespace tensorc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view extension = ".tensorc";
constexpr std::size_t key_digits = 32;

/// The folder is scanned about this many times while a whole limit's worth is written. A scan frees a quarter of the
/// limit, and so the chance that this fills up before the next is e^-16.
constexpr std::int64_t scans_per_limit = 64;

std::string checksum(const ir::Digest& key, std::string_view value) {
  const ir::Digest sum = (ir::Hasher() << key << ir::digest_of(value)).digest();
  return {reinterpret_cast<const char*>(&sum), sizeof sum};
}

/// A file takes up whole blocks.
std::int64_t room_for(std::size_t bytes) {
  constexpr std::int64_t block = 4096;
  return block * std::max<std::int64_t>(1, ir::ceil_div(static_cast<std::int64_t>(bytes), block));
}

/// The draft that a killed process has left counts too, so that it is evicted in its turn.
bool is_entry_name(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != key_digits) return false;
  name.remove_prefix(key_digits);
  if (!name.starts_with(extension)) return false;
  name.remove_prefix(extension.size());
  return name.empty() || (name.size() == draft_suffix.size() && name.front() == draft_suffix.front());
}

struct Entry {
  fs::path path;
  fs::file_time_type last_use;
  std::int64_t bytes = 0;
};

std::vector<Entry> entries_in(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end; file.increment(error)) {
    if (!is_entry_name(file->path().filename().native())) continue;
    std::error_code gone;
    const std::uintmax_t bytes = file->file_size(gone);
    if (!gone) entries.push_back({file->path(), file->last_write_time(gone), room_for(bytes)});
  }
  return entries;
}

std::int64_t total_bytes(const std::vector<Entry>& entries) {
  std::int64_t bytes = 0;
  for (const Entry& entry : entries) bytes += entry.bytes;
  return bytes;
}

// A program with raised privileges sees none of these variables, and so has no cache.
fs::path requested_folder() {
  if (const char* folder = secure_getenv("TENSORC_CACHE_DIR")) return folder;
  // The XDG specification says to ignore a relative path.
  if (const char* caches = secure_getenv("XDG_CACHE_HOME"); caches != nullptr && *caches == '/') {
    return fs::path(caches) / "tensorc";
  }
  const char* home = secure_getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/tensorc" : fs::path();
}

std::int64_t requested_limit() {
  return std::int64_t{count_from_environment("TENSORC_CACHE_MIB", 1 << 30).value_or(256)} << 20;
}

}  // namespace

DiskCache::DiskCache(const fs::path& folder, std::int64_t limit_bytes) : limit_bytes_(limit_bytes) {
  std::error_code ignored;
  if (!folder.empty()) folder_ = fs::absolute(folder, ignored);
}

DiskCache DiskCache::from_environment() { return {requested_folder(), requested_limit()}; }

fs::path DiskCache::path_of(const ir::Digest& key) const {
  return folder_ / fmt::format("{:016x}{:016x}{}", key.high, key.low, extension);
}

std::optional<std::string> DiskCache::find(const ir::Digest& key) const {
  if (!is_on()) return std::nullopt;
  const fs::path path = path_of(key);
  const std::optional<std::string> content = read_private_file(path, limit_bytes_);
  if (!content || content->size() < sizeof(ir::Digest)) return std::nullopt;
  std::string value = content->substr(sizeof(ir::Digest));
  if (!content->starts_with(checksum(key, value))) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return value;
}

void DiskCache::store(const ir::Digest& key, std::string_view value) const {
  if (!is_on()) return;
  const std::string content = checksum(key, value).append(value);
  const std::int64_t bytes = room_for(content.size());
  if (bytes > limit_bytes_ || !publish_private_file(path_of(key), content)) return;
  // The key serves as a die, so that processes share the scans fairly without sharing a count.
  const auto bytes_between_scans = static_cast<std::uint64_t>(ir::ceil_div(limit_bytes_, scans_per_limit));
  if (std::cmp_less(key.low % bytes_between_scans, bytes)) trim();
}

void DiskCache::trim() const {
  std::vector<Entry> entries = entries_in(folder_);
  std::ranges::sort(entries, {}, &Entry::last_use);
  std::int64_t excess = total_bytes(entries) - limit_bytes_ / 4 * 3;
  for (auto oldest = entries.begin(); excess > 0; ++oldest) {
    std::error_code ignored;
    fs::remove(oldest->path, ignored);
    excess -= oldest->bytes;
  }
}

DiskCacheInfo DiskCache::info() const {
  const std::vector<Entry> entries = entries_in(folder_);
  return {folder_.string(), std::ssize(entries), total_bytes(entries), limit_bytes_};
}

void DiskCache::clear() const {
  std::string fault;
  for (const Entry& entry : entries_in(folder_)) {
    std::error_code error;
    fs::remove(entry.path, error);
    if (error) fault = fmt::format("cannot remove '{}': {}", entry.path.string(), error.message());
  }
  if (!fault.empty()) throw Error(fault, Error::Kind::unavailable);
}

}  // namespace tensorc::runtime
