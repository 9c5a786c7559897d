#include "tensorc/descriptor.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"
#include "ir/wide.hpp"

namespace tensorc {

Descriptor::Descriptor(DType dtype, Shape shape, Strides strides, std::int64_t alignment)
    : dtype_(dtype), shape_(std::move(shape)), strides_(std::move(strides)), alignment_(alignment) {
  if (rank() > max_rank) fail("a tensor of rank {} is over the limit of {}", rank(), max_rank);
  if (std::ranges::any_of(shape_, [](std::int64_t extent) { return extent < 0; })) {
    fail("shape {} has a negative extent", ir::to_string(shape_));
  }
  if (strides_.empty()) strides_ = ir::row_major_strides(shape_);
  if (strides_.size() != shape_.size()) {
    fail("strides {} do not fit shape {}", ir::to_string(strides_), ir::to_string(shape_));
  }

  const ir::Interval reach = ir::offset_range(*this);
  if (std::max<ir::Wide>(size(), ir::Wide{reach.hi.example()} - reach.lo.example()) * size_of(dtype_) > ir::Wide{1}
                                                                                                            << 62) {
    fail("{} with strides {} spans more than 2^62 bytes", ir::to_string(dtype_, shape_), ir::to_string(strides_));
  }

  const int natural = size_of(ir::real_type(dtype_));
  if (alignment_ == 0) alignment_ = natural;
  if (alignment_ < natural || !std::has_single_bit(static_cast<std::uint64_t>(alignment_))) {
    fail("{} needs an alignment that is a power of two and at least {}, not {}", name_of(dtype_), natural, alignment_);
  }
}

std::int64_t Descriptor::size() const { return ir::element_count(shape_); }

}  // namespace tensorc
