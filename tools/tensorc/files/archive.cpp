#include "tools/tensorc/files/archive.hpp"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "tools/tensorc/io.hpp"

namespace tensorc::cli {

std::string some_of(const std::vector<std::string>& keys) {
  constexpr std::size_t most = 20;
  if (keys.empty()) return "no arrays";
  if (keys.size() <= most) return fmt::format("{}", fmt::join(keys, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(keys).first(most), ", "), keys.size() - most);
}

std::string only_key(const std::string& path, const std::vector<std::string>& keys) {
  if (keys.empty()) refuse("'{}' holds no arrays", path);
  if (keys.size() > 1) refuse("'{0}' holds {1}: choose one, as in '{0}:{2}'", path, some_of(keys), keys[0]);
  return keys[0];
}

void refuse_key(const std::string& path, const std::string& key, std::vector<std::string> keys) {
  std::ranges::stable_partition(keys, [&](const std::string& other) { return other.find(key) != std::string::npos; });
  refuse("'{}' has no array '{}'; it holds {}", path, key, some_of(keys));
}

}  // namespace tensorc::cli
