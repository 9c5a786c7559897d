#include "ir/layout.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "ir/fail.hpp"
#include "ir/wide.hpp"

namespace tensorc::ir {

std::int64_t element_count(const Shape& shape) {
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count = saturate(Wide{count} * extent);
  if (count > std::int64_t{1} << 62) fail("shape {} has more than 2^62 elements", to_string(shape));
  return count;
}

Strides row_major_strides(const Shape& shape) {
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = saturate(Wide{stride} * std::max<std::int64_t>(shape[axis], 1));
  }
  return strides;
}

Interval offset_range(const Descriptor& descriptor) {
  if (descriptor.size() == 0) return {0, -1};
  Interval range;
  for (int axis = 0; axis < descriptor.rank(); ++axis) {
    const Wide reach = Wide{descriptor.shape()[axis] - 1} * descriptor.strides()[axis];
    std::int64_t& end = reach < 0 ? range.lo : range.hi;
    end = saturate(end + reach);
  }
  return range;
}

std::string to_string(const Shape& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string to_string(DType dtype, const Shape& shape) {
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(shape, ","));
}

}  // namespace tensorc::ir
