#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tensorc::cli {

/// `text` with its ASCII letters small.
std::string lowercase(std::string_view text);

/// Whether `path` ends so, in small letters or capitals. `ending` is in small ones.
inline bool has_ending(std::string_view path, std::string_view ending) { return lowercase(path).ends_with(ending); }

/// The ending of `path`, if it is that of a known format other than .npy and .npz.
std::optional<std::string> foreign_ending(const std::string& path);

}  // namespace tensorc::cli
