#pragma once

// A .safetensors file is the length of a header, that header in JSON, and the tensors' elements.

#include <optional>
#include <string>
#include <vector>

#include "tools/tensorc/files/archive.hpp"
#include "tools/tensorc/input.hpp"

namespace tensorc::cli {

/// The key that names no tensor.
inline constexpr const char* safetensors_metadata = "__metadata__";

std::vector<std::string> safetensors_keys(const std::string& path);

/// Reads only the header. A file of one tensor needs no key.
Input open_safetensors(const std::string& path, const std::optional<std::string>& key);

/// Saves row-major host tensors, of any type but c128. The file is written whole or not at all.
void write_safetensors(const std::string& path, std::vector<NamedArray> arrays);

}  // namespace tensorc::cli
