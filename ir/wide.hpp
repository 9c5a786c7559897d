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

/// Division and remainder that round down, for a positive divisor.
constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr std::int64_t floor_mod(std::int64_t a, std::int64_t b) { return a % b + (a % b < 0 ? b : 0); }
constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace tensorc::ir
