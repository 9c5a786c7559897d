#pragma once

// How an op on `Expr`s becomes one on tensors. Its signature says how to split a call's arguments into inputs, and the
// bytes of all the rest. Those bytes are the key of a cached Function, whose body reads them back and calls the op.

#include <algorithm>
#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "tensorc/function.hpp"
#include "tensorc/jit.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::detail {

struct OpArguments {
  std::vector<CallInput> inputs;
  std::string bytes;
};

/// What is left to read of them, in a trace.
struct TracedArguments {
  const Expr* inputs;
  const char* bytes;
};

struct CachedOp {
  std::vector<Expr> (*body)(TracedArguments);
  std::atomic<std::uint64_t> number = 0;  ///< Given at the first call. An address might be reused after `dlclose`.
};

TENSORC_API void add_input(OpArguments& arguments, const CallInput& input);
TENSORC_API std::vector<Tensor> run_op(CachedOp& op, const OpArguments& arguments, const CallOptions& options);
/// Writes the result of `target op= ...` over the target.
TENSORC_API void assign_result(const Tensor& target, const Tensor& result, std::string_view op);

/// For a parameter of type `T`: what an eager call is `Given` in its place, and how that is written and read back.
template <typename T>
struct OpParameter {
  static_assert(std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_empty_v<T>, "this needs an OpParameter");
  static constexpr std::size_t size = std::is_empty_v<T> ? 0 : sizeof(T);

  using Given = T;
  static void write(OpArguments& to, const T& value) { to.bytes.append(reinterpret_cast<const char*>(&value), size); }
  static T read(TracedArguments& from) {
    T value{};
    std::memcpy(&value, std::exchange(from.bytes, from.bytes + size), size);
    return value;
  }
};

template <typename T>
using Given = typename OpParameter<T>::Given;

template <>
struct OpParameter<Expr> {
  using Given = CallInput;
  static void write(OpArguments& to, const CallInput& input) { add_input(to, input); }
  static Expr read(TracedArguments& from) { return *from.inputs++; }
};

template <>
struct OpParameter<Size> : OpParameter<std::int64_t> {
  using Given = Size;
};

template <>
struct OpParameter<std::string_view> {
  using Given = std::string_view;
  static void write(OpArguments& to, std::string_view text) {
    OpParameter<std::size_t>::write(to, text.size());
    to.bytes += text;
  }
  static std::string_view read(TracedArguments& from) {
    const std::size_t size = OpParameter<std::size_t>::read(from);
    return {std::exchange(from.bytes, from.bytes + size), size};
  }
};

template <typename T>
struct OpParameter<std::optional<T>> {
  using Given = std::optional<detail::Given<T>>;
  static void write(OpArguments& to, const Given& value) {
    OpParameter<bool>::write(to, value.has_value());
    if (value) OpParameter<T>::write(to, *value);
  }
  static std::optional<T> read(TracedArguments& from) {
    if (!OpParameter<bool>::read(from)) return std::nullopt;
    return OpParameter<T>::read(from);
  }
};

template <typename A, typename B>
struct OpParameter<std::pair<A, B>> {
  using Given = std::pair<detail::Given<A>, detail::Given<B>>;
  static void write(OpArguments& to, const Given& pair) {
    OpParameter<A>::write(to, pair.first);
    OpParameter<B>::write(to, pair.second);
  }
  static std::pair<A, B> read(TracedArguments& from) {
    return {OpParameter<A>::read(from), OpParameter<B>::read(from)};
  }
};

/// A vector that can also be made from one of other items, such as tensors.
template <typename T>
struct GivenList : std::vector<T> {
  using std::vector<T>::vector;
  template <std::ranges::common_range Range>
    requires std::convertible_to<std::ranges::range_value_t<Range>, T>
  GivenList(const Range& items) : std::vector<T>(items.begin(), items.end()) {}  // NOLINT(*-explicit-*)
};

template <typename T>
struct OpParameter<std::vector<T>> {
  using Given = std::conditional_t<std::is_arithmetic_v<T>, std::vector<T>, GivenList<detail::Given<T>>>;
  static void write(OpArguments& to, const std::vector<detail::Given<T>>& items) {
    OpParameter<std::size_t>::write(to, items.size());
    for (const auto& item : items) OpParameter<T>::write(to, item);
  }
  static std::vector<T> read(TracedArguments& from) {
    std::vector<T> items;
    for (std::size_t n = OpParameter<std::size_t>::read(from); n > 0; --n) items.push_back(OpParameter<T>::read(from));
    return items;
  }
};

template <typename... Kinds>
struct OpParameter<std::variant<Kinds...>> {
  using Traced = std::variant<Kinds...>;
  using Given = std::variant<detail::Given<Kinds>...>;
  static void write(OpArguments& to, const Given& value) {
    OpParameter<std::size_t>::write(to, value.index());
    const auto write_if_held = [&]<typename Kind>(const detail::Given<Kind>* held) {
      if (held != nullptr) OpParameter<Kind>::write(to, *held);
    };
    (write_if_held.template operator()<Kinds>(std::get_if<detail::Given<Kinds>>(&value)), ...);
  }
  static Traced read(TracedArguments& from) {
    constexpr std::array readers{&read_as<Kinds>...};
    return readers[OpParameter<std::size_t>::read(from)](from);
  }
  template <typename Kind>
  static Traced read_as(TracedArguments& from) {
    return OpParameter<Kind>::read(from);
  }
};

template <>
struct OpParameter<Sizes> : OpParameter<std::vector<Size>> {
  using Given = Sizes;
  static Sizes read(TracedArguments& from) { return OpParameter<std::vector<Size>>::read(from); }
};

template <>
struct OpParameter<NormOrder> : OpParameter<NormOrder::Kinds> {
  using Given = NormOrder;
  static NormOrder read(TracedArguments& from) { return NormOrder(OpParameter<NormOrder::Kinds>::read(from)); }
};

template <>
struct OpParameter<Axes> {
  using Listed = OpParameter<decltype(Axes::listed)>;
  using Given = Axes;
  static void write(OpArguments& to, const Axes& axes) { Listed::write(to, axes.listed); }
  static Axes read(TracedArguments& from) {
    const auto listed = Listed::read(from);
    return listed ? Axes(*listed) : Axes();
  }
};

template <>
struct OpParameter<Slice> {
  using Limits = OpParameter<std::pair<std::optional<Size>, std::optional<Size>>>;
  using Given = Slice;
  static void write(OpArguments& to, const Slice& slice) {
    Limits::write(to, {slice.start, slice.stop});
    OpParameter<std::int64_t>::write(to, slice.step);
  }
  static Slice read(TracedArguments& from) {
    const auto [start, stop] = Limits::read(from);
    return {start, stop, OpParameter<std::int64_t>::read(from)};
  }
};

/// For an op that returns `T`, what it gives on tensors.
template <typename T>
struct OpResult {
  using Type = Tensor;
  static Type of(std::vector<Tensor> results) { return std::move(results[0]); }
};

template <template <typename...> typename Tuple, typename... Exprs>
struct OpResult<Tuple<Exprs...>> {
  using Type = Tuple<typename OpResult<Exprs>::Type...>;
  static Type of(std::vector<Tensor> results) {
    auto result = results.begin();
    return Type{static_cast<typename OpResult<Exprs>::Type>(*result++)...};
  }
};

template <typename Op, typename... Types>
concept Builds = requires(Types... values) { Op::build(values...); };

/// `Op::build` calls an op of `Op::Signature`, with at least `Op::least` arguments and the defaults of the rest.
template <typename Op, typename Signature = typename Op::Signature>
struct Eager;

template <typename Op, typename Returned, typename... Parameters>
struct Eager<Op, Returned(Parameters...)> {
  static constexpr std::size_t most = sizeof...(Parameters);

  using Traced = std::tuple<std::decay_t<Parameters>...>;
  using Arguments = std::tuple<Given<std::decay_t<Parameters>>..., CallOptions>;
  using Result = typename OpResult<Returned>::Type;

  template <std::size_t... positions>
  static constexpr bool can_build(std::index_sequence<positions...> /*given*/) {
    return Builds<Op, std::tuple_element_t<positions, Traced>...>;
  }
  template <std::size_t count>
  static constexpr bool takes =
      count >= Op::least && count <= most + 1 && can_build(std::make_index_sequence<std::min(count, most)>());

  template <typename... Values>
  static Result run(const Values&... values) {
    if constexpr (sizeof...(Values) > most) {
      return run_with(std::tie(values...), std::get<most>(std::tie(values...)), std::make_index_sequence<most>());
    } else {
      return run_with(std::tie(values...), {}, std::index_sequence_for<Values...>());
    }
  }

  template <typename Values, std::size_t... positions>
  static Result run_with(const Values& values, const CallOptions& options,
                         std::index_sequence<positions...> /*given*/) {
    static constinit CachedOp op{&body<std::tuple_element_t<positions, Traced>...>};
    OpArguments arguments;
    arguments.inputs.reserve(sizeof...(positions));
    (OpParameter<std::tuple_element_t<positions, Traced>>::write(arguments, std::get<positions>(values)), ...);
    return OpResult<Returned>::of(run_op(op, arguments, options));
  }

  template <typename... Types>
  static std::vector<Expr> body(TracedArguments from) {
    const std::tuple<Types...> arguments{OpParameter<Types>::read(from)...};  // Braces evaluate in order.
    return as_results(std::apply([](const auto&... each) { return Op::build(each...); }, arguments));
  }
};

template <typename Op, std::size_t count>
using EagerResult = std::enable_if_t<Eager<Op>::template takes<count>, typename Eager<Op>::Result>;

template <typename Op, std::size_t position>
using EagerArgument = const std::tuple_element_t<std::min(position, Eager<Op>::most), typename Eager<Op>::Arguments>&;

template <typename A, typename B>
concept TensorOperands =
    (IsTensor<A> || IsTensor<B>) && std::convertible_to<A, CallInput> && std::convertible_to<B, CallInput>;

}  // namespace tensorc::detail

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
// clang-format off

/// Declares `name` for tensors. There is a function for each number of arguments, since a variadic one could not take
/// braced lists, and so an op has at most five parameters. They are templates, so that the original wins where both fit.
#define TENSORC_EAGER(name) TENSORC_EAGER_OVERLOAD(name, name, 1, decltype(tensorc::name))

/// The same for one of several functions of that name. `tag` is unique, and `fewest` counts its arguments without defaults.
#define TENSORC_EAGER_OVERLOAD(name, tag, fewest, ...)                                                                 \
  namespace detail {                                                                                                   \
  struct tag##_op {                                                                                                    \
    using Signature = __VA_ARGS__;                                                                                     \
    static constexpr std::size_t least = fewest;                                                                       \
    template <typename... Types>                                                                                       \
    static auto build(const Types&... values) -> decltype(tensorc::name(values...)) { return tensorc::name(values...); } \
  };                                                                                                                   \
  }                                                                                                                    \
  TENSORC_HEAD(name, tag, 1)(TENSORC_ARGUMENT(0)) { return detail::Eager<Op>::run(a0); }                               \
  TENSORC_HEAD(name, tag, 2)(TENSORC_ARGUMENT(0), TENSORC_ARGUMENT(1)) { return detail::Eager<Op>::run(a0, a1); }      \
  TENSORC_HEAD(name, tag, 3)(TENSORC_THREE_ARGUMENTS) { return detail::Eager<Op>::run(a0, a1, a2); }                   \
  TENSORC_HEAD(name, tag, 4)(TENSORC_THREE_ARGUMENTS, TENSORC_ARGUMENT(3)) {                                           \
    return detail::Eager<Op>::run(a0, a1, a2, a3);                                                                     \
  }                                                                                                                    \
  TENSORC_HEAD(name, tag, 5)(TENSORC_THREE_ARGUMENTS, TENSORC_ARGUMENT(3), TENSORC_ARGUMENT(4)) {                      \
    return detail::Eager<Op>::run(a0, a1, a2, a3, a4);                                                                 \
  }                                                                                                                    \
  TENSORC_HEAD(name, tag, 6)(TENSORC_THREE_ARGUMENTS, TENSORC_ARGUMENT(3), TENSORC_ARGUMENT(4), TENSORC_ARGUMENT(5)) { \
    return detail::Eager<Op>::run(a0, a1, a2, a3, a4, a5);                                                             \
  }                                                                                                                    \
  static_assert(true)

#define TENSORC_HEAD(name, tag, count) \
  template <std::same_as<detail::tag##_op> Op = detail::tag##_op> detail::EagerResult<Op, count> name
#define TENSORC_ARGUMENT(position) detail::EagerArgument<Op, position> a##position
#define TENSORC_THREE_ARGUMENTS TENSORC_ARGUMENT(0), TENSORC_ARGUMENT(1), TENSORC_ARGUMENT(2)

#define TENSORC_OPERATOR_OP(tag, expression, ...)        \
  namespace detail {                                     \
  struct tag##_op {                                      \
    using Signature = Expr(__VA_ARGS__);                 \
    static Expr build(__VA_ARGS__) { return expression; } \
  };                                                     \
  }

#define TENSORC_EAGER_UNARY(symbol, tag)                                                             \
  TENSORC_OPERATOR_OP(tag, symbol a, const Expr& a)                                                  \
  template <detail::IsTensor A, typename Op = detail::tag##_op>                                      \
  Tensor operator symbol(const A& a) { return detail::Eager<Op>::run(CallInput(a)); }                \
  static_assert(true)

#define TENSORC_EAGER_BINARY(symbol, tag)                                                                     \
  TENSORC_OPERATOR_OP(tag, a symbol b, const Expr& a, const Expr& b)                                          \
  template <typename A, typename B, typename Op = detail::tag##_op> requires detail::TensorOperands<A, B>     \
  Tensor operator symbol(const A& a, const B& b) { return detail::Eager<Op>::run(CallInput(a), CallInput(b)); } \
  static_assert(true)

/// With the operator that writes in place, as in NumPy.
#define TENSORC_EAGER_ARITHMETIC(symbol, in_place, tag)          \
  TENSORC_EAGER_BINARY(symbol, tag);                             \
  template <std::same_as<Tensor> A, std::convertible_to<CallInput> B> \
  const A& operator in_place(const A& a, const B& b) {           \
    detail::assign_result(a, a symbol b, #in_place);             \
    return a;                                                    \
  }                                                              \
  static_assert(true)

// clang-format on
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)
