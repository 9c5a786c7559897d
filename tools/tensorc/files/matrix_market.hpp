#pragma once

#include <optional>
#include <string_view>

#include "tools/tensorc/input.hpp"
#include "tools/tensorc/io.hpp"

namespace tensorc::cli {

/// Whether a file that starts so is in the Matrix Market's format.
bool is_matrix_market(std::string_view start);

/// Its numbers are read when it is loaded. The type is `dtype`, or one that converts to it.
Input open_matrix_market(const Reader& reader, std::optional<DType> dtype);

}  // namespace tensorc::cli
