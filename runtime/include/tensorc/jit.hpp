#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensorc/function.hpp"

namespace tensorc {
namespace detail {

inline constexpr std::size_t max_arity = 32;

/// nvcc would drop the unused parameter of a plain alias.
template <std::size_t position>
using ExprArgument = std::enable_if_t<position <= max_arity, const Expr&>;

/// The fewest Exprs that `Callable` takes, if it takes Exprs at all.
template <typename Callable, std::size_t... positions>
constexpr std::optional<std::size_t> arity_of(std::index_sequence<positions...> /*tried*/) {
  if constexpr (std::is_invocable_v<const Callable&, ExprArgument<positions>...>) {
    return sizeof...(positions);
  } else if constexpr (sizeof...(positions) < max_arity) {
    return arity_of<Callable>(std::make_index_sequence<sizeof...(positions) + 1>());
  } else {
    return std::nullopt;
  }
}

template <typename Results>
std::vector<Expr> as_results(Results results) {
  static_assert(!std::is_same_v<Results, Tensor>, "a body computes on Exprs: pass each Tensor to it as an input");
  if constexpr (std::is_same_v<Results, std::vector<Expr>>) {
    return results;
  } else if constexpr (std::is_convertible_v<Results, Expr>) {
    return {Expr(std::move(results))};
  } else {
    return std::apply([](const auto&... each) { return std::vector<Expr>{Expr(each)...}; }, results);
  }
}

template <typename Callable, std::size_t... positions>
Function jit_positional(Callable callable, const Options& options, std::index_sequence<positions...> /*inputs*/) {
  auto body = [callable = std::move(callable)]([[maybe_unused]] const std::vector<Expr>& inputs) {
    return as_results(callable(inputs[positions]...));
  };
  return Function(std::move(body), std::vector<std::string>{"x" + std::to_string(positions)...}, options);
}

}  // namespace detail

/// Makes a function of a C++ callable. That takes some Exprs, which are named x0, x1, ..., or a `std::vector` of any
/// number of them. It returns an Expr, or a vector, array, pair or tuple of them.
template <typename Callable>
Function jit(Callable callable, const Options& options = {}) {
  constexpr auto arity = detail::arity_of<Callable>(std::index_sequence<>());
  if constexpr (arity.has_value()) {
    return detail::jit_positional(std::move(callable), options, std::make_index_sequence<*arity>());
  } else {
    auto body = [callable = std::move(callable)](const std::vector<Expr>& inputs) {
      return detail::as_results(callable(inputs));
    };
    return Function(std::move(body), std::nullopt, options);
  }
}

}  // namespace tensorc
