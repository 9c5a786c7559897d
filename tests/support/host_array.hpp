#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/tensor/interpret.hpp"

namespace tensorc::testing {

/// Bytes of this value make a NaN of every float type.
inline constexpr std::byte poison{0xff};

/// Each element's distance in bytes from element (0, ..., 0), in row-major order.
std::vector<std::int64_t> byte_offsets(const Descriptor& descriptor);

/// The first and last byte that the elements take, counted likewise.
ir::Interval byte_range(const Descriptor& descriptor);

/// A tensor of any layout in host memory, aligned as its descriptor says and no better. Its elements, the gaps between
/// them and a margin on each side start as poison. Elements are numbered in row-major order.
class HostArray {
 public:
  explicit HostArray(Descriptor descriptor);

  /// Filled with seeded integers from -3 to 3, as far as the type holds them, which keeps most arithmetic exact.
  static HostArray small_integers(Descriptor descriptor, std::uint64_t seed);

  const Descriptor& descriptor() const { return descriptor_; }
  std::int64_t size() const { return std::ssize(offsets_); }
  ir::HostView view() const { return {descriptor_, data_}; }

  std::byte* address(std::int64_t element) const { return data_ + offsets_[element]; }
  ir::Number get(std::int64_t element) const { return ir::read_element(descriptor_.dtype(), address(element)); }
  void set(std::int64_t element, const ir::Number& value) {
    ir::write_element(descriptor_.dtype(), address(element), value);
  }

  /// Poisons all but the chosen elements.
  void keep_only(const std::vector<bool>& chosen);
  /// Whether the gaps and margins are still poison.
  bool is_intact() const;

  HostArray(HostArray&&) = default;
  HostArray& operator=(HostArray&&) = default;

 private:
  Descriptor descriptor_;
  std::vector<std::int64_t> offsets_;
  std::vector<std::byte> storage_;
  std::byte* data_;
};

std::vector<ir::HostView> views_of(std::span<const HostArray> arrays);

}  // namespace tensorc::testing
