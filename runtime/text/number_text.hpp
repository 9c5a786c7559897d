#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/number.hpp"

namespace tensorc::runtime {

/// Numbers as NumPy prints them in one array: in one notation and width, with their points aligned.
std::vector<std::string> aligned_texts(std::span<const ir::Number> numbers, DType dtype);

}  // namespace tensorc::runtime
