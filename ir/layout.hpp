#pragma once

#include <cstdint>
#include <string>

#include "ir/interval.hpp"
#include "tensorc/descriptor.hpp"

namespace tensorc::ir {

/// The number of points in a box. Throws if it passes 2^62.
std::int64_t element_count(const Shape& shape);

Strides row_major_strides(const Shape& shape);

/// The least and greatest offset of an element from element (0, ..., 0), in elements. Empty for an empty tensor.
Interval offset_range(const Descriptor& descriptor);

/// A shape as NumPy prints it: "(2, 3)", "(2,)".
std::string to_string(const Shape& shape);

/// A type and shape as the command line spells them: "f32[2,3]".
std::string to_string(DType dtype, const Shape& shape);

}  // namespace tensorc::ir
