#pragma once

// How C++'s numbers cross into the library.

#include <complex>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <variant>

namespace tensorc::detail {

/// One value, in the widest type of its kind.
using Number = std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>>;

template <typename T>
concept IsNumber =
    std::is_arithmetic_v<T> || std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

/// As in Python, an integer's kind depends on its value alone.
template <IsNumber T>
Number widened(T value) {
  if constexpr (std::same_as<T, bool>) {
    return value;
  } else if constexpr (std::signed_integral<T>) {
    return static_cast<std::int64_t>(value);
  } else if constexpr (std::unsigned_integral<T>) {
    const std::uint64_t natural = value;
    return natural >> 63 != 0 ? Number(natural) : Number(static_cast<std::int64_t>(natural));
  } else if constexpr (std::floating_point<T>) {
    return static_cast<double>(value);
  } else {
    return std::complex<double>(value);
  }
}

}  // namespace tensorc::detail
