#pragma once

// Chooses the reader for a file.

#include <optional>
#include <string>
#include <vector>

#include "tools/tensorc/files/table_options.hpp"
#include "tools/tensorc/input.hpp"

namespace tensorc::cli {

/// Opens `PATH` or `PATH:KEY`, and converts it to `dtype` if there is one.
Input open_stored(const std::string& text, std::optional<DType> dtype, const TableOptions& options);

/// Those of an .npz or .safetensors file that is to give several inputs.
std::vector<std::string> keys_to_bind(const std::string& path);

}  // namespace tensorc::cli
