#pragma once

// What a staged product takes, for each way of cutting it into boxes.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/target.hpp"

namespace tensorc::compiler {

/// A dimension of the grid or of the sum. Its arrays are for the two factors and then the result.
struct BoxSide {
  static constexpr int result = 2;

  std::int64_t extent = 1;
  std::array<bool, 3> is_in{};
  std::array<std::int64_t, 3> strides{};
  int lanes = 1;
  int unroll = 1;
  int threads = 1;

  int tile() const { return lanes * unroll; }
  int span() const { return tile() * threads; }
};

class BoxCost {
 public:
  /// The sides of the grid come first. `bytes` are those of each tensor's elements, and `word` those of a sum.
  BoxCost(std::span<const BoxSide> sides, const std::array<int, 3>& bytes, int word, const Target& target);

  /// Infinite if the box does not fit the target.
  double seconds(std::span<const BoxSide> sides) const;

 private:
  /// What neighbouring threads reach of a tensor in one piece, and what it is aligned to, in bytes.
  struct Piece {
    double bytes;
    std::int64_t alignment;

    /// The bytes of the units that it straddles, for each of its own.
    double spread(std::int64_t unit) const;
  };
  Piece piece_of(std::span<const BoxSide> sides, int tensor) const;

  const Target& target_;
  std::array<int, 3> bytes_;
  int word_;
  std::array<double, 3> footprints_{};
  std::array<std::vector<int>, 3> in_memory_;  ///< Each tensor's sides, innermost first.
};

}  // namespace tensorc::compiler
