#pragma once

// Calling an op by name, with positional and keyword arguments as in Python.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/value.hpp"

namespace tensorc::kernels {

struct Parameter {
  // NOLINTNEXTLINE(*-explicit-*): a name is a parameter with no default
  Parameter(const char* name) : name(name) {}
  Parameter(const char* name, Value fallback) : name(name), fallback(std::move(fallback)) {}
  Parameter(const char* name, const Expr& fallback) : Parameter(name, Value{fallback}) {}

  /// A last parameter whose name starts with `*` takes the remaining positional arguments, as a tuple.
  bool is_variadic() const { return name.starts_with('*'); }

  std::string_view name;
  std::optional<Value> fallback;
};

/// One row of the table of ops.
struct Operation {
  std::string_view name;
  std::string_view family;
  std::vector<Parameter> parameters;
  std::string_view summary;
  /// Takes one value for each parameter, and checks their kinds. It gives a tensor, or a tuple of them.
  std::function<Value(const Operation&, std::span<const Value>)> function;
};

/// "tril(A, k=0, fill=0, axes=(-2, -1))"
std::string signature_of(const Operation& op);

/// For each argument, the number of its parameter. `keywords` has an empty string for each positional argument.
/// Throws if an argument is unknown, repeated or missing.
std::vector<std::size_t> match_arguments(const Operation& op, std::span<const std::string> keywords);

/// `slots` is what `match_arguments` gave.
Value call(const Operation& op, std::span<const Value> arguments, std::span<const std::size_t> slots);
/// With positional arguments only.
Value call(const Operation& op, std::span<const Value> arguments);

}  // namespace tensorc::kernels
