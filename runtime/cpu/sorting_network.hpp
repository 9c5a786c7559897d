#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tensorc/dtype.hpp"

namespace tensorc::runtime::cpu {

/// Sorts several short rows of integers at once, each in one lane of the processor's vectors.
class SortingNetwork {
 public:
  /// Past this, a sort of one row at a time is quicker.
  static constexpr std::size_t longest_row = 256;
  /// The lanes of the widest vectors.
  static constexpr std::size_t most_rows = 16;

  /// Two places, of which the first gets the lesser element.
  struct Exchange {
    std::uint16_t low;
    std::uint16_t high;
  };

  explicit SortingNetwork(std::size_t length);

  /// `dtype` has 32 or 64 bits.
  void sort(DType dtype, std::span<void* const> rows) const;

 private:
  std::size_t length_;
  std::vector<Exchange> exchanges_;
};

}  // namespace tensorc::runtime::cpu
