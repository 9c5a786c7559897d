#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace tensorc::ir {

/// Holds sums and products of 64-bit integers without overflow.
__extension__ using Wide = __int128;

/// The nearest 64-bit integer that can also be negated.
constexpr std::int64_t saturate(Wide value) {
  constexpr Wide most = std::numeric_limits<std::int64_t>::max();
  return static_cast<std::int64_t>(std::clamp(value, -most, most));
}

}  // namespace tensorc::ir
