#pragma once

// How the compiler asks about a size without tying its plan to one value of it.
//
//     if (n > 64)           is always right, but leaves a guard, so that the other case needs another plan.
//     if (likely(n > 64))   is for a choice between two ways that are both right for every n.
//     if (surely(n > 64))   is for a shortcut that needs the fact, beside a way that does not.

#include <cstdint>
#include <optional>
#include <string>

#include <fmt/core.h>

#include "ir/digest.hpp"
#include "ir/wide.hpp"
#include "tensorc/size.hpp"

namespace tensorc {
namespace ir {

bool is_proved(const Comparison& comparison);
std::int64_t estimated(const Size& size);
Size symbolic_floor_div(const Size& a, const Size& b);
Size positive_part(const Size& size);

}  // namespace ir

/// The value that the plan is to be fastest for, for choices that only affect speed.
inline std::int64_t typical(const Size& size) { return size.is_symbolic() ? ir::estimated(size) : size.example(); }
/// The same, for costs.
inline double estimate(const Size& size) { return static_cast<double>(typical(size)); }
Shape typical(const Sizes& sizes);
/// Values that no call which the plan serves will pass.
std::int64_t upper_bound(const Size& size);
inline std::int64_t lower_bound(const Size& size) { return -upper_bound(-size); }

inline bool likely(const Comparison& comparison) { return comparison.holds_for(typical(comparison.difference())); }
inline bool surely(const Comparison& comparison) {
  return comparison.difference().is_symbolic() ? ir::is_proved(comparison) : likely(comparison);
}

/// Whether it is the constant 0.
inline bool is_zero(const Size& size) { return !size.is_symbolic() && size.example() == 0; }

/// These leave no guard.
inline Size max_of(const Size& a, const Size& b) {
  if (a.is_symbolic() || b.is_symbolic()) return b + ir::positive_part(a - b);
  return std::max(a.example(), b.example());
}
inline Size min_of(const Size& a, const Size& b) {
  if (a.is_symbolic() || b.is_symbolic()) return a - ir::positive_part(a - b);
  return std::min(a.example(), b.example());
}
inline Size clamp_to(const Size& size, const Size& least, const Size& most) {
  return min_of(max_of(size, least), most);
}

/// This guards the sign.
inline Size magnitude(const Size& size) { return size < 0 ? -size : size; }

/// Whether `size` is surely a multiple of `divisor`, which is not 0.
bool divides(const Size& divisor, const Size& size);
/// A positive size that surely divides both, or 0 if both are. For constants it is the greatest.
Size common_divisor(const Size& a, const Size& b);
/// The greatest constant that surely divides it.
std::int64_t constant_divisor(const Size& size);

/// The term that has no symbol.
std::int64_t constant_term(const Size& size);

/// Sizes that surely divide a positive one, from the least typical value up. The constant factors stop at `most`.
Sizes divisors_of(const Size& size, std::int64_t most);

/// The expression, or the number.
std::string to_string(const Size& size);

namespace ir {

template <typename A, typename B>
  requires SizeOperands<A, B>
Size floor_div(const A& a, const B& b) {
  const Size& dividend = a;
  const Size& divisor = b;
  if (dividend.is_symbolic() || divisor.is_symbolic()) return symbolic_floor_div(dividend, divisor);
  return floor_div(dividend.example(), divisor.example());
}
template <typename A, typename B>
  requires SizeOperands<A, B>
Size floor_mod(const A& a, const B& b) {
  return a - floor_div(a, b) * b;
}
template <typename A, typename B>
  requires SizeOperands<A, B>
Size ceil_div(const A& a, const B& b) {
  return floor_div(Size(a) - 1, b) + 1;
}
template <typename A, typename B>
  requires SizeOperands<A, B>
Size round_up(const A& a, const B& b) {
  return ceil_div(a, b) * b;
}

Hasher& operator<<(Hasher& hasher, const Size& size);
inline Hasher& operator<<(Hasher&& hasher, const Size& size) { return hasher << size; }

}  // namespace ir
}  // namespace tensorc

template <>
struct fmt::formatter<tensorc::Size> : fmt::formatter<std::string_view> {
  auto format(const tensorc::Size& size, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(to_string(size), context);
  }
};
