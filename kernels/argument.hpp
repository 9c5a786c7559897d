#pragma once

// How a `Value` becomes an argument of an op's C++ function. A parameter's C++ type is its kind: `Argument<T>::read`
// gives nothing for a value of another kind, and `Argument<T>::kind` says what was wanted.

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels/node.hpp"
#include "kernels/value.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::kernels {

template <typename T>
struct Argument;

/// The value itself, if it is a `Held`.
template <typename T, typename Held = T>
struct HeldArgument {
  static std::optional<T> read(const Value& value) {
    const Held* held = value.get_if<Held>();
    return held ? std::optional<T>(*held) : std::nullopt;
  }
};

template <>
struct Argument<Expr> : HeldArgument<Expr> {
  static std::string kind() { return "a tensor or a number"; }
};

template <>
struct Argument<DType> : HeldArgument<DType> {
  static std::string kind() { return "a type such as f32"; }
};

template <>
struct Argument<std::string_view> : HeldArgument<std::string_view, std::string> {
  static std::string kind() { return "a string"; }
};

/// The value of a literal, if it is a `T`. Its type may have been fixed, as that of NumPy's integers is.
template <typename T>
std::optional<T> literal_of(const Value& value) {
  const Expr* expr = value.get_if<Expr>();
  const Element* element = expr ? as_element(*expr) : nullptr;
  if (!element || element->scalar.op() != ir::Op::constant) return std::nullopt;
  const ir::Number literal = element->scalar.value();
  return std::holds_alternative<T>(literal) ? std::optional(std::get<T>(literal)) : std::nullopt;
}

inline std::optional<Size> symbolic_size_of(const Value& value) {
  const Expr* expr = value.get_if<Expr>();
  return expr ? as_size(*expr) : std::nullopt;
}

template <std::signed_integral Integer>
struct Argument<Integer> {
  static std::string kind() { return "an integer literal of at most " + std::to_string(8 * sizeof(Integer)) + " bits"; }
  static std::optional<Integer> read(const Value& value) {
    const auto narrowed = [](auto integer) {
      return integer && std::in_range<Integer>(*integer) ? std::optional(static_cast<Integer>(*integer)) : std::nullopt;
    };
    if (const std::optional<Size> size = symbolic_size_of(value)) return narrowed(std::optional<std::int64_t>(*size));
    const auto natural = literal_of<std::uint64_t>(value);
    return natural ? narrowed(natural) : narrowed(literal_of<std::int64_t>(value));
  }
};

template <>
struct Argument<Size> : Argument<std::int64_t> {
  static std::optional<Size> read(const Value& value) {
    if (std::optional<Size> size = symbolic_size_of(value)) return size;
    return Argument<std::int64_t>::read(value);
  }
};

template <>
struct Argument<double> {
  static std::string kind() { return "a literal number"; }
  static std::optional<double> read(const Value& value) {
    const auto integer = literal_of<std::int64_t>(value);
    return integer ? static_cast<double>(*integer) : literal_of<double>(value);
  }
};

template <>
struct Argument<bool> {
  static std::string kind() { return "True or False"; }
  static std::optional<bool> read(const Value& value) {
    const auto integer = literal_of<std::int64_t>(value);
    return integer == 0 || integer == 1 ? integer == 1 : literal_of<bool>(value);
  }
};

template <typename T>
struct Argument<std::optional<T>> {
  static std::string kind() { return "None or " + Argument<T>::kind(); }
  static std::optional<std::optional<T>> read(const Value& value) {
    std::optional<T> given = Argument<T>::read(value);
    if (!given && !value.get_if<None>()) return std::nullopt;
    return std::optional<std::optional<T>>(std::in_place, std::move(given));
  }
};

/// As in NumPy, one item may stand for a tuple of it. A tensor may not: NumPy would take it for a tuple of its rows.
template <typename T>
struct Argument<std::vector<T>> {
  static constexpr bool may_be_alone = !std::same_as<T, Expr> && !std::same_as<T, std::vector<Expr>>;

  static std::string kind() {
    if (may_be_alone) return Argument<T>::kind() + ", or a tuple of them";
    return std::same_as<T, Expr> ? "a tuple of tensors" : "a tuple of such tuples";
  }
  static std::optional<std::vector<T>> read(const Value& value) {
    if (const std::optional<T> only = Argument<T>::read(value); only && may_be_alone) return std::vector<T>{*only};
    const Tuple* tuple = value.get_if<Tuple>();
    if (!tuple) return std::nullopt;
    std::vector<T> items;
    for (const Value& item : *tuple) {
      const std::optional<T> converted = Argument<T>::read(item);
      if (!converted) return std::nullopt;
      items.push_back(*converted);
    }
    return items;
  }
};

template <>
struct Argument<Sizes> : Argument<std::vector<Size>> {
  static std::optional<Sizes> read(const Value& value) { return Argument<std::vector<Size>>::read(value); }
};

/// One item, alone or in a tuple, stands for both.
template <typename T>
struct Argument<std::pair<T, T>> {
  static std::string kind() { return "a pair (each " + Argument<T>::kind() + ")"; }
  static std::optional<std::pair<T, T>> read(const Value& value) {
    const Tuple* given = value.get_if<Tuple>();
    const Tuple tuple = given ? *given : Tuple{value};
    if (tuple.empty() || tuple.size() > 2) return std::nullopt;
    const std::optional<T> first = Argument<T>::read(tuple.front());
    const std::optional<T> second = Argument<T>::read(tuple.back());
    if (!first || !second) return std::nullopt;
    return std::pair(*first, *second);
  }
};

/// The first of the two that fits.
template <typename A, typename B>
struct Argument<std::variant<A, B>> {
  static std::string kind() { return Argument<A>::kind() + ", or " + Argument<B>::kind(); }
  static std::optional<std::variant<A, B>> read(const Value& value) {
    if (std::optional<A> a = Argument<A>::read(value)) return std::move(*a);
    if (std::optional<B> b = Argument<B>::read(value)) return std::move(*b);
    return std::nullopt;
  }
};

template <>
struct Argument<NormOrder> : Argument<NormOrder::Kinds> {
  static std::optional<NormOrder> read(const Value& value) {
    const auto order = Argument<NormOrder::Kinds>::read(value);
    return order ? std::optional(NormOrder(*order)) : std::nullopt;
  }
};

template <>
struct Argument<Axes> {
  static std::string kind() { return "None, an axis or a tuple of axes"; }
  static std::optional<Axes> read(const Value& value) {
    if (value.get_if<None>()) return Axes();
    const auto axes = Argument<std::vector<int>>::read(value);
    return axes ? std::optional(Axes(*axes)) : std::nullopt;
  }
};

}  // namespace tensorc::kernels
