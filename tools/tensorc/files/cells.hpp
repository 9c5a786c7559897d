#pragma once

// Numbers as text files spell them. `mark` is the decimal mark, '.' or ','. The other may then group thousands.

#include <cstddef>
#include <optional>
#include <string_view>

#include "tensorc/dtype.hpp"

namespace tensorc::cli {

bool is_number(std::string_view cell, char mark);
bool is_complex_number(std::string_view cell, char mark);

/// Stores numbers as elements.
struct CellReader {
  /// For `wanted`, or a wider type that converts to it. With none it is f64, and must not round an integer.
  explicit CellReader(std::optional<DType> wanted);

  DType dtype;
  /// Reads a whole cell, or refuses it.
  void (*read)(std::string_view cell, char mark, std::byte* place);
  /// Removes a number in C's spelling, or R's `NA`, from the start of `text`, whose cells need not have been found.
  /// False if there is none.
  bool (*take_plain)(std::string_view& text, char mark, std::byte* place);
};

}  // namespace tensorc::cli
