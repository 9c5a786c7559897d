#pragma once

#include <cstdint>
#include <vector>

#include "tensorc/dtype.hpp"

namespace tensorc {

using Shape = std::vector<std::int64_t>;
using Strides = std::vector<std::int64_t>;

inline constexpr int max_rank = 32;

/// How a tensor lies in memory: all that the compiler needs to know of it.
class TENSORC_API Descriptor {
 public:
  /// `strides` count elements, and may be negative or zero; none means row-major. `alignment` is a power of two that
  /// divides the address of element (0, ..., 0); 0 means that of one element, or of one part of a complex number.
  /// Throws on a rank over `max_rank`, a negative extent, or a size in bytes past 2^62.
  Descriptor(DType dtype, Shape shape, Strides strides = {}, std::int64_t alignment = 0);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  std::int64_t alignment() const { return alignment_; }
  int rank() const { return static_cast<int>(shape_.size()); }

  /// The number of elements.
  std::int64_t size() const;

  /// Whether the elements lie in row-major order with no gaps.
  bool is_row_major() const;

  friend bool operator==(const Descriptor&, const Descriptor&) = default;

 private:
  DType dtype_;
  Shape shape_;
  Strides strides_;
  std::int64_t alignment_;
};

}  // namespace tensorc
