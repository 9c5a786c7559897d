#pragma once

#include <concepts>
#include <cstdint>
#include <utility>
#include <vector>

#include "tensorc/descriptor.hpp"

namespace tensorc {

/// An integer that may follow from extents that change between calls, such as `2 * n + 1`.
///
/// It behaves as the value that it has in the call that is being planned. Arithmetic keeps it symbolic. Whatever else
/// looks at it leaves a **guard**, and the plan serves only the calls that pass all of its guards: `if (n > 8)` guards
/// that comparison, and a conversion to an integer type guards the very value. Results saturate at 64 bits.
class TENSORC_API Size {
 public:
  /// Opaque outside the library.
  struct Form;

  Size() = default;
  Size(std::int64_t example, Form form);
  // It counts the owners of its form itself, so that a constant costs next to nothing more than an integer does.
  Size(const Size& other) : example_(other.example_), form_(other.form_) {
    if (form_) [[unlikely]]
      retain(form_);
  }
  Size(Size&& other) noexcept : example_(other.example_), form_(std::exchange(other.form_, nullptr)) {}
  Size& operator=(Size other) noexcept {
    example_ = other.example_;
    std::swap(form_, other.form_);
    return *this;
  }
  ~Size() {
    if (form_) [[unlikely]]
      release(form_);
  }

  // NOLINTBEGIN(*-explicit-*)
  template <std::integral Integer>
  Size(Integer value) : example_(static_cast<std::int64_t>(value)) {}
  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  explicit(sizeof(Integer) < sizeof(std::int64_t)) operator Integer() const {
    if (form_) guard_value();
    return static_cast<Integer>(example_);
  }
  // NOLINTEND(*-explicit-*)

  bool is_symbolic() const { return form_ != nullptr; }
  /// Its value in the call that is being planned, with no guard. This is for messages.
  std::int64_t example() const { return example_; }
  const Form* form() const { return form_; }

  Size operator-() const {
    Size negated = 0;
    negated -= *this;
    return negated;
  }
  Size& operator+=(const Size& b) {
    std::int64_t sum = 0;
    if (form_ || b.form_ || __builtin_add_overflow(example_, b.example_, &sum)) [[unlikely]]
      return add(b, 1);
    example_ = sum;
    return *this;
  }
  Size& operator-=(const Size& b) {
    std::int64_t gap = 0;
    if (form_ || b.form_ || __builtin_sub_overflow(example_, b.example_, &gap)) [[unlikely]]
      return add(b, -1);
    example_ = gap;
    return *this;
  }
  Size& operator*=(const Size& b) {
    std::int64_t whole = 0;
    if (form_ || b.form_ || __builtin_mul_overflow(example_, b.example_, &whole)) [[unlikely]]
      return multiply(b);
    example_ = whole;
    return *this;
  }
  /// These truncate, as for any integer.
  Size& operator/=(const Size& b);
  Size& operator%=(const Size& b);

 private:
  static void retain(Form* form) noexcept;
  static void release(Form* form) noexcept;
  Size& add(const Size& b, int sign);
  Size& multiply(const Size& b);
  void guard_value() const;

  std::int64_t example_ = 0;
  Form* form_ = nullptr;
};

/// What a comparison of sizes gives. It becomes a guard when it is converted to `bool`.
class TENSORC_API Comparison {
 public:
  enum class Relation : std::uint8_t { at_least, equal, unequal };

  Comparison(const Size& a, Relation relation, const Size& b)
      : difference_(a), relation_(relation), is_with_zero_(is_zero(a) || is_zero(b)) {
    difference_ -= b;
  }

  // NOLINTNEXTLINE(*-explicit-*)
  operator bool() const { return difference_.is_symbolic() ? guarded() : holds_for(difference_.example()); }

  const Size& difference() const { return difference_; }
  Relation relation() const { return relation_; }
  bool holds_for(std::int64_t difference) const {
    return relation_ == Relation::at_least ? difference >= 0 : (difference == 0) == (relation_ == Relation::equal);
  }

 private:
  static bool is_zero(const Size& size) { return !size.is_symbolic() && size.example() == 0; }
  bool guarded() const;

  Size difference_;
  Relation relation_;
  bool is_with_zero_;
};

/// Two sizes, or a size and an integer in either order.
template <typename A, typename B>
concept SizeOperands = (std::same_as<A, Size> && (std::same_as<B, Size> || std::integral<B>)) ||
                       (std::integral<A> && std::same_as<B, Size>);

// clang-format off
template <typename A, typename B> requires SizeOperands<A, B>
Size operator+(A a, const B& b) { Size result(std::move(a)); result += b; return result; }
template <typename A, typename B> requires SizeOperands<A, B>
Size operator-(A a, const B& b) { Size result(std::move(a)); result -= b; return result; }
template <typename A, typename B> requires SizeOperands<A, B>
Size operator*(A a, const B& b) { Size result(std::move(a)); result *= b; return result; }
template <typename A, typename B> requires SizeOperands<A, B>
Size operator/(A a, const B& b) { Size result(std::move(a)); result /= b; return result; }
template <typename A, typename B> requires SizeOperands<A, B>
Size operator%(A a, const B& b) { Size result(std::move(a)); result %= b; return result; }

template <typename A, typename B> requires SizeOperands<A, B>
Comparison operator==(const A& a, const B& b) { return {a, Comparison::Relation::equal, b}; }
template <typename A, typename B> requires SizeOperands<A, B>
Comparison operator!=(const A& a, const B& b) { return {a, Comparison::Relation::unequal, b}; }
template <typename A, typename B> requires SizeOperands<A, B>
Comparison operator>=(const A& a, const B& b) { return {a, Comparison::Relation::at_least, b}; }
template <typename A, typename B> requires SizeOperands<A, B>
Comparison operator>(const A& a, const B& b) { return {a - b, Comparison::Relation::at_least, 1}; }
template <typename A, typename B> requires SizeOperands<A, B>
Comparison operator<=(const A& a, const B& b) { return b >= a; }
template <typename A, typename B> requires SizeOperands<A, B>
Comparison operator<(const A& a, const B& b) { return b > a; }

// clang-format on

/// A shape or strides whose entries may be symbolic. Converting it to a `Shape` guards them all.
class Sizes : public std::vector<Size> {
 public:
  using std::vector<Size>::vector;

  // NOLINTBEGIN(*-explicit-*)
  Sizes(std::vector<Size> sizes) : std::vector<Size>(std::move(sizes)) {}
  Sizes(const Shape& shape) : std::vector<Size>(shape.begin(), shape.end()) {}
  operator Shape() const { return {begin(), end()}; }
  // NOLINTEND(*-explicit-*)

  friend bool operator==(const Sizes& a, const Sizes& b) {
    return static_cast<const std::vector<Size>&>(a) == static_cast<const std::vector<Size>&>(b);
  }
};

}  // namespace tensorc
