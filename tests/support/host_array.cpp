#include "tests/support/host_array.hpp"

#include <algorithm>
#include <complex>
#include <utility>

#include "ir/layout.hpp"
#include "ir/types.hpp"
#include "tests/support/random.hpp"

namespace tensorc::testing {

std::vector<std::int64_t> byte_offsets(const Descriptor& descriptor) {
  if (descriptor.size() == 0) return {};  // Its other extents may be huge.
  std::vector<std::int64_t> offsets{0};
  for (int axis = 0; axis < descriptor.rank(); ++axis) {
    const std::int64_t step = descriptor.strides()[axis] * size_of(descriptor.dtype());
    for (const std::int64_t outer : std::exchange(offsets, {})) {
      for (std::int64_t n = 0; n < descriptor.shape()[axis]; ++n) offsets.push_back(outer + n * step);
    }
  }
  return offsets;
}

ir::Interval byte_range(const Descriptor& descriptor) {
  const ir::Interval range = ir::offset_range(descriptor);
  const std::int64_t size = size_of(descriptor.dtype());
  return {range.lo * size, (range.hi + 1) * size - 1};
}

HostArray::HostArray(Descriptor descriptor) : descriptor_(std::move(descriptor)), offsets_(byte_offsets(descriptor_)) {
  constexpr std::int64_t margin = 256;
  const ir::Interval range = byte_range(descriptor_);
  const std::int64_t alignment = descriptor_.alignment();
  storage_.assign(range.size() + 2 * (margin + alignment), poison);
  data_ = storage_.data() + margin - range.lo.example();
  data_ += (alignment - reinterpret_cast<std::uintptr_t>(data_)) % (2 * alignment);  // An odd multiple.
}

HostArray HostArray::small_integers(Descriptor descriptor, std::uint64_t seed) {
  HostArray array(std::move(descriptor));
  const DType dtype = array.descriptor().dtype();
  Random random(seed);
  const auto draw = [&] {
    const std::int64_t least = ir::is_signed(dtype) || ir::is_inexact(dtype) ? -3 : 0;
    return static_cast<double>(random.between(least, dtype == DType::boolean ? 1 : 3));
  };
  for (std::int64_t n = 0; n < array.size(); ++n)
    array.set(n, std::complex<double>{draw(), ir::is_complex(dtype) ? draw() : 0});
  return array;
}

void HostArray::keep_only(const std::vector<bool>& chosen) {
  const std::vector<std::byte> before = storage_;
  std::ranges::fill(storage_, poison);
  for (std::int64_t n = 0; n < size(); ++n) {
    if (chosen[n]) std::copy_n(&before[address(n) - storage_.data()], size_of(descriptor_.dtype()), address(n));
  }
}

bool HostArray::is_intact() const {
  std::vector<std::byte> rest = storage_;
  for (std::int64_t n = 0; n < size(); ++n) {
    std::fill_n(&rest[address(n) - storage_.data()], size_of(descriptor_.dtype()), poison);
  }
  return std::ranges::count(rest, poison) == std::ssize(rest);
}

std::vector<ir::HostView> views_of(std::span<const HostArray> arrays) {
  std::vector<ir::HostView> views;
  for (const HostArray& array : arrays) views.push_back(array.view());
  return views;
}

}  // namespace tensorc::testing
