#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tensorc/tensor.hpp"
#include "tools/tensorc/elements.hpp"

namespace tensorc::cli {

/// Whether `text` is meant as a literal: it is a number, or starts a list.
bool is_literal(std::string_view text);

/// The value, if `text` is one number with no type in front. It is a bool or an integer if it is written as one.
std::optional<Number> bare_number(std::string_view text);

/// The integer's bits, in two's complement. It may be written as a float, and must fit the type.
std::uint64_t read_integer(const std::string& word, DType dtype);

/// Reads a number or nested lists of numbers, as Python writes them. Integers keep every digit, and must fit the type.
/// If no type is named it is f32, and numbers must be within its range.
Tensor parse_literal(std::string_view text, std::optional<DType> named);

}  // namespace tensorc::cli
