#include "kernels/signature.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "ir/fail.hpp"

namespace tensorc::kernels {
namespace {

[[noreturn]] void misfit(const Operation& op, const std::string& cause) {
  fail("{}: {}; it is called as {}", op.name, cause, signature_of(op));
}

std::size_t slot_of(const Operation& op, std::size_t position, const std::string& keyword) {
  const std::size_t count = op.parameters.size();
  if (keyword.empty()) {
    if (position >= count && !op.parameters.back().is_variadic()) misfit(op, "got too many arguments");
    return std::min(position, count - 1);
  }
  const auto found = std::ranges::find(op.parameters, keyword, &Parameter::name);
  if (found == op.parameters.end()) misfit(op, fmt::format("has no parameter '{}'", keyword));
  return found - op.parameters.begin();
}

}  // namespace

std::string signature_of(const Operation& op) {
  std::vector<std::string> parameters;
  for (const Parameter& parameter : op.parameters) {
    parameters.push_back(std::string(parameter.name) +
                         (parameter.fallback ? "=" + to_string(*parameter.fallback) : ""));
  }
  return fmt::format("{}({})", op.name, fmt::join(parameters, ", "));
}

std::vector<std::size_t> match_arguments(const Operation& op, std::span<const std::string> keywords) {
  std::vector<std::size_t> slots;
  std::vector<bool> given(op.parameters.size());
  for (std::size_t n = 0; n < keywords.size(); ++n) {
    if (n > 0 && keywords[n].empty() && !keywords[n - 1].empty()) misfit(op, "a positional argument follows a keyword");
    const std::size_t slot = slots.emplace_back(slot_of(op, n, keywords[n]));
    if (given[slot] && !op.parameters[slot].is_variadic()) misfit(op, fmt::format("got '{}' twice", keywords[n]));
    given[slot] = true;
  }
  for (std::size_t slot = 0; slot < given.size(); ++slot) {
    const Parameter& parameter = op.parameters[slot];
    if (!given[slot] && !parameter.fallback) misfit(op, fmt::format("'{}' is missing", parameter.name));
  }
  return slots;
}

Value call(const Operation& op, std::span<const Value> arguments, std::span<const std::size_t> slots) {
  std::vector<Value> values;
  for (const Parameter& parameter : op.parameters) values.push_back(parameter.fallback.value_or(Value{Tuple{}}));
  for (std::size_t n = 0; n < arguments.size(); ++n) {
    if (op.parameters[slots[n]].is_variadic()) {
      std::get<Tuple>(values[slots[n]].content).push_back(arguments[n]);
    } else {
      values[slots[n]] = arguments[n];
    }
  }
  return op.function(op, values);
}

Value call(const Operation& op, std::span<const Value> arguments) {
  return call(op, arguments, match_arguments(op, std::vector<std::string>(arguments.size())));
}

}  // namespace tensorc::kernels
