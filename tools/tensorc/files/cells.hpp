#pragma once

// Numbers as text files spell them. `mark` is the decimal mark, '.' or ','. The other may then group thousands.

#include <cstddef>
#include <optional>
#include <string_view>

#include "tensorc/dtype.hpp"

namespace tensorc::cli {

bool is_number(std::string_view cell, char mark);
bool is_complex_number(std::string_view cell, char mark);

/// Stores the number in a cell as an element, or refuses it.
struct CellReader {
  /// For `wanted`, or a wider type that converts to it. With none it is f64, and must not round an integer.
  explicit CellReader(std::optional<DType> wanted);

  DType dtype;
  void (*read)(std::string_view cell, char mark, std::byte* place);
};

}  // namespace tensorc::cli
