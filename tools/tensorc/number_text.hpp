#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/tensorc/elements.hpp"

namespace tensorc::cli {

/// One number as NumPy prints it alone: "2.0", "1e-05", "(1+2j)", "True".
std::string scalar_text(const Number& number, DType dtype);

/// Numbers as NumPy prints them in one array: in one notation and width, with their points aligned.
std::vector<std::string> aligned_texts(std::span<const Number> numbers, DType dtype);

}  // namespace tensorc::cli
