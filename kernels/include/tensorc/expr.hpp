#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <type_traits>
#include <variant>
#include <vector>

#include "tensorc/descriptor.hpp"
#include "tensorc/size.hpp"

namespace tensorc {

/// Python's `start:stop:step`.
struct Slice {
  std::optional<Size> start = std::nullopt;
  std::optional<Size> stop = std::nullopt;
  std::int64_t step = 1;
};

/// Python's `None` and `...` in a subscript.
struct NewAxis {};
struct Ellipsis {};

using Subscript = std::variant<std::int64_t, Slice, NewAxis, Ellipsis>;

namespace detail {

/// An unsigned index that has wrapped below zero must stay out of range, and not count from the end.
template <std::integral Integer>
std::int64_t saturated(Integer index) {
  const auto wide = static_cast<std::int64_t>(index);
  return std::is_unsigned_v<Integer> && wide < 0 ? std::numeric_limits<std::int64_t>::max() : wide;
}

}  // namespace detail

class Expr;
/// The same, or a tensor of integers.
using AdvancedSubscript = std::variant<std::int64_t, Slice, NewAxis, Ellipsis, Expr>;

/// A tensor in a program that is being traced: it has a type and a shape, and no values yet.
/// It is immutable and cheap to copy. Operators broadcast and promote as in NumPy 2, and throw `Error` on a fault.
class TENSORC_API Expr {
 public:
  /// A number is a literal of rank 0. Whatever its C++ type, it takes the type of the tensor that it meets.
  // NOLINTBEGIN(*-explicit-*)
  template <std::same_as<bool> Bool>
  Expr(Bool value) : Expr(literal(value)) {}
  template <std::signed_integral Integer>
  Expr(Integer value) : Expr(literal(static_cast<std::int64_t>(value))) {}
  template <std::unsigned_integral Integer>
    requires(!std::same_as<Integer, bool>)
  Expr(Integer value) : Expr(literal(static_cast<std::uint64_t>(value))) {}
  template <std::floating_point Float>
  Expr(Float value) : Expr(literal(static_cast<double>(value))) {}
  template <std::floating_point Float>
  Expr(std::complex<Float> value) : Expr(literal(std::complex<double>(value))) {}
  template <std::same_as<Size> Symbolic>
  Expr(const Symbolic& size) : Expr(of_size(size)) {}
  // NOLINTEND(*-explicit-*)

  /// For a literal, the type that it has if it meets no tensor.
  DType dtype() const;
  /// This ties the plan to the very extents. `extents` does not, so that one plan can serve many lengths.
  const Shape& shape() const;
  const Sizes& extents() const;
  int rank() const { return static_cast<int>(extents().size()); }

  /// All axes reversed; the last two swapped; the last two swapped and the elements conjugated.
  Expr T() const;
  Expr mT() const;
  Expr mH() const;

  /// `a[{Ellipsis{}, Slice{1}, 0}]` is Python's `a[..., 1:, 0]`.
  Expr operator[](const std::vector<Subscript>& subscripts) const;
  Expr operator[](std::initializer_list<Subscript> subscripts) const { return (*this)[std::vector(subscripts)]; }
  Expr operator[](const Subscript& subscript) const { return (*this)[{subscript}]; }
  template <std::unsigned_integral Index>
  Expr operator[](Index index) const {
    return (*this)[detail::saturated(index)];
  }

  /// `a[{rows, Slice{}, columns}]` is NumPy's `a[rows, :, columns]`. An index out of range is an error, as in `take`.
  Expr operator[](const std::vector<AdvancedSubscript>& subscripts) const;
  /// These are templates so that subscripts without a tensor are not ambiguous.
  template <typename = void>
  Expr operator[](std::initializer_list<AdvancedSubscript> subscripts) const {
    return (*this)[std::vector<AdvancedSubscript>(subscripts)];
  }
  template <std::same_as<Expr> Indices>
  Expr operator[](const Indices& indices) const {
    return (*this)[std::vector<AdvancedSubscript>(1, indices)];
  }

  friend TENSORC_API Expr operator+(const Expr& a);
  friend TENSORC_API Expr operator-(const Expr& a);
  friend TENSORC_API Expr operator~(const Expr& a);
  friend TENSORC_API Expr operator+(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator-(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator*(const Expr& a, const Expr& b);
  /// As in Python, `/` of integers is a float, and `%` has the divisor's sign.
  friend TENSORC_API Expr operator/(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator%(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator&(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator|(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator^(const Expr& a, const Expr& b);
  /// A count that is negative, or not below the type's width, shifts all bits out.
  friend TENSORC_API Expr operator<<(const Expr& a, const Expr& count);
  friend TENSORC_API Expr operator>>(const Expr& a, const Expr& count);
  friend TENSORC_API Expr operator==(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator!=(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator<(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator<=(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator>(const Expr& a, const Expr& b);
  friend TENSORC_API Expr operator>=(const Expr& a, const Expr& b);

  /// `x += y` is `x = x + y`. Copies of `x` keep their values.
  Expr& operator+=(const Expr& other) { return *this = *this + other; }
  Expr& operator-=(const Expr& other) { return *this = *this - other; }
  Expr& operator*=(const Expr& other) { return *this = *this * other; }
  Expr& operator/=(const Expr& other) { return *this = *this / other; }
  Expr& operator%=(const Expr& other) { return *this = *this % other; }
  Expr& operator&=(const Expr& other) { return *this = *this & other; }
  Expr& operator|=(const Expr& other) { return *this = *this | other; }
  Expr& operator^=(const Expr& other) { return *this = *this ^ other; }
  Expr& operator<<=(const Expr& count) { return *this = *this << count; }
  Expr& operator>>=(const Expr& count) { return *this = *this >> count; }

  /// Opaque outside the library.
  struct Node;
  explicit Expr(Node node);
  const Node& node() const { return *node_; }

 private:
  static Expr literal(const std::variant<bool, std::int64_t, std::uint64_t, double, std::complex<double>>& value);
  static Expr of_size(const Size& size);

  std::shared_ptr<const Node> node_;
};

}  // namespace tensorc
