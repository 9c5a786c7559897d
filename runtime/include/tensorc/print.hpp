#pragma once

// Prints tensors to streams, and through `std::format` and fmt where they are installed. Nothing here links fmt.
// If your program has its own copy of fmt, include that first, or define TENSORC_NO_FMT.

#include <algorithm>
#include <ostream>
#include <string>
#include <variant>
#include <version>

#ifdef __cpp_lib_format
#include <format>
#endif
// nvcc cannot compile some versions of fmt.
#if !defined(FMT_VERSION) && !defined(TENSORC_NO_FMT) && !defined(__NVCC__) && __has_include(<fmt/core.h>)
#include <fmt/core.h>
#endif

#include "tensorc/function.hpp"

namespace tensorc {

/// What NumPy's `print` shows for the same elements. Of more than 1,000, it reads only those at the edges.
TENSORC_API std::string to_string(const Tensor& tensor);

namespace detail {
TENSORC_API std::string text_of(const Expr& expr);
}  // namespace detail

/// In a body, an `Expr` has only a type and a shape to show. Elsewhere it is computed, as `eye(3)` can be.
template <std::same_as<Expr> Traced>
std::string to_string(const Traced& expr) {
  return detail::text_of(expr);
}

template <typename T>
  requires std::convertible_to<const T&, Tensor> || std::same_as<T, Device>
std::ostream& operator<<(std::ostream& stream, const T& printable) {
  return stream << to_string(printable);
}

template <std::same_as<DType> Type>
std::ostream& operator<<(std::ostream& stream, Type dtype) {
  return stream << name_of(dtype);
}

/// As the stream prints a number of its kind.
inline std::ostream& operator<<(std::ostream& stream, const TensorElement& element) {
  return std::visit([&](const auto& value) -> std::ostream& { return stream << value; }, element.value());
}

namespace detail {

/// It takes no format specification.
struct TensorFormatter {
  constexpr auto parse(auto& context) { return context.begin(); }
  auto format(const auto& tensor, auto& context) const {
    const std::string text = to_string(tensor);
    return std::copy(text.begin(), text.end(), context.out());
  }
};

/// With a specification, such as `{:.3f}`, an element is a `double`.
template <typename OfDouble>
struct ElementFormatter {
  constexpr auto parse(auto& context) {
    is_plain = context.begin() == context.end() || *context.begin() == '}';
    return of_double.parse(context);
  }
  auto format(const TensorElement& element, auto& context) const {
    return is_plain ? TensorFormatter().format(element.tensor(), context)
                    : of_double.format(element.as<double>(), context);
  }

  OfDouble of_double;
  bool is_plain = true;
};

}  // namespace detail
}  // namespace tensorc

#ifdef __cpp_lib_format
template <>
struct std::formatter<tensorc::Tensor> : tensorc::detail::TensorFormatter {};
template <>
struct std::formatter<tensorc::Expr> : tensorc::detail::TensorFormatter {};
template <std::same_as<char> Char>
struct std::formatter<tensorc::TensorElement, Char> : tensorc::detail::ElementFormatter<std::formatter<double, Char>> {
};
#endif

#if defined(FMT_VERSION) && !defined(TENSORC_NO_FMT)
template <>
struct fmt::formatter<tensorc::Tensor> : tensorc::detail::TensorFormatter {};
template <>
struct fmt::formatter<tensorc::Expr> : tensorc::detail::TensorFormatter {};
template <typename Char>
struct fmt::formatter<tensorc::TensorElement, Char> : tensorc::detail::ElementFormatter<fmt::formatter<double, Char>> {
};
#endif
