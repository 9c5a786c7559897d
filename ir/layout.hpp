#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "ir/interval.hpp"
#include "tensorc/descriptor.hpp"

namespace tensorc {

/// A `Descriptor` whose shape and strides may be symbolic.
class TensorLayout {
 public:
  TensorLayout(DType dtype, Sizes shape, Sizes strides = {}, std::int64_t alignment = 0);

  // NOLINTBEGIN(*-explicit-*)
  TensorLayout(const Descriptor& fixed)
      : dtype_(fixed.dtype()), shape_(fixed.shape()), strides_(fixed.strides()), alignment_(fixed.alignment()) {}
  // NOLINTEND(*-explicit-*)

  DType dtype() const { return dtype_; }
  const Sizes& shape() const { return shape_; }
  const Sizes& strides() const { return strides_; }
  std::int64_t alignment() const { return alignment_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  Size size() const;
  bool is_row_major() const;

  friend bool operator==(const TensorLayout&, const TensorLayout&) = default;

 private:
  DType dtype_;
  Sizes shape_;
  Sizes strides_;
  std::int64_t alignment_;
};

inline std::vector<TensorLayout> layouts_of(std::span<const Descriptor> fixed) { return {fixed.begin(), fixed.end()}; }

namespace ir {

/// The number of points in a box. Throws if it passes 2^62.
std::int64_t element_count(const Shape& shape);
Size element_count(const Sizes& shape);

Strides row_major_strides(const Shape& shape);
Sizes row_major_strides(const Sizes& shape);

/// The least and greatest offset of an element from element (0, ..., 0), in elements. Empty for an empty tensor.
Interval offset_range(const Descriptor& descriptor);
Interval offset_range(const TensorLayout& layout);

/// The values in the call that is being planned, with no guard.
Shape example_of(const Sizes& sizes);

/// A shape as NumPy prints it: "(2, 3)", "(2,)".
std::string to_string(const Sizes& shape);

/// A type and shape as the command line spells them: "f32[2,3]".
std::string to_string(DType dtype, const Sizes& shape);

}  // namespace ir
}  // namespace tensorc
