#include "ir/layout.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "ir/fail.hpp"
#include "ir/types.hpp"

namespace tensorc {
namespace {

// Each of these serves both fixed and symbolic sizes, so that a call converts none of its descriptors.

template <typename List>
Size count_in(const List& shape) {
  Size count = 1;
  for (const auto& extent : shape) count *= extent;
  if (count.example() > std::int64_t{1} << 62) fail("shape {} has more than 2^62 elements", ir::to_string(shape));
  return count;
}

template <typename List>
List dense_strides(const List& shape) {
  List strides(shape.size());
  Size stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= max_of(shape[axis], 1);
  }
  return strides;
}

template <typename Layout>
ir::Interval reach_of(const Layout& layout) {
  if (layout.size() == 0) return {0, -1};
  ir::Interval range;
  for (int axis = 0; axis < layout.rank(); ++axis)
    (layout.strides()[axis] < 0 ? range.lo : range.hi) += (Size(layout.shape()[axis]) - 1) * layout.strides()[axis];
  return range;
}

template <typename Layout>
bool lies_by_rows(const Layout& layout) {
  if (layout.size() == 0) return true;
  Size stride = 1;
  for (int axis = layout.rank() - 1; axis >= 0; --axis) {
    if (!surely(Size(layout.shape()[axis]) == 1) && !surely(layout.strides()[axis] == stride)) return false;
    stride *= layout.shape()[axis];
  }
  return true;
}

}  // namespace

TensorLayout::TensorLayout(DType dtype, Sizes shape, Sizes strides, std::int64_t alignment)
    : dtype_(dtype),
      shape_(std::move(shape)),
      strides_(strides.empty() ? ir::row_major_strides(shape_) : std::move(strides)),
      alignment_(Descriptor(dtype, ir::example_of(shape_), ir::example_of(strides_), alignment).alignment()) {}

Size TensorLayout::size() const { return count_in(shape_); }
bool TensorLayout::is_row_major() const { return lies_by_rows(*this); }
bool Descriptor::is_row_major() const { return lies_by_rows(*this); }

std::int64_t ir::element_count(const Shape& shape) { return count_in(shape); }
Size ir::element_count(const Sizes& shape) { return count_in(shape); }

Strides ir::row_major_strides(const Shape& shape) { return dense_strides(shape); }
Sizes ir::row_major_strides(const Sizes& shape) { return dense_strides(shape); }

ir::Interval ir::offset_range(const Descriptor& descriptor) { return reach_of(descriptor); }
ir::Interval ir::offset_range(const TensorLayout& layout) { return reach_of(layout); }

Shape ir::example_of(const Sizes& sizes) {
  Shape values(sizes.size());
  std::ranges::transform(sizes, values.begin(), &Size::example);
  return values;
}

std::string ir::to_string(const Sizes& shape) {
  return fmt::format("({}{})", fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
}

std::string ir::to_string(DType dtype, const Sizes& shape) {
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(shape, ","));
}

}  // namespace tensorc
