#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensorc::cli {

/// `text` with its ASCII letters small.
std::string lowercase(std::string_view text);

/// Whether `path` ends so, in small letters or capitals. `ending` is in small ones.
inline bool has_ending(std::string_view path, std::string_view ending) { return lowercase(path).ends_with(ending); }

enum class Format : std::uint8_t { npy, npz, safetensors, table, matrix_market };

/// Whether it holds several arrays.
inline bool is_archive(Format format) { return format == Format::npz || format == Format::safetensors; }

/// The format that the ending names, if it is one that is read.
std::optional<Format> format_named_by(std::string_view path);

struct FileName {
  std::string path;
  std::optional<std::string> key;
};

/// Splits `data.npz:key` or `data.csv:column`, unless a file has that whole name.
FileName split_key(const std::string& text);

bool file_exists(const std::string& path);

/// The ending of `path`, if it is that of a known format that is not written.
std::optional<std::string> foreign_ending(const std::string& path);

}  // namespace tensorc::cli
