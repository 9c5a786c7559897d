#pragma once

// Expressions of a C-like language as text, with no more parentheses than a reader needs.

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "ir/loop/kernel.hpp"

namespace tensorc::compiler::c {

/// How tightly an expression holds together, loosest first.
enum class Binding : std::uint8_t { conditional, logical, bitwise, comparison, sum, product, unary, primary };

struct Code {
  std::string text;
  Binding binding = Binding::primary;
  std::string_view symbol{};  ///< The outermost infix operator, if there is one. It views a literal.
};

Code prefix(std::string_view symbol, const Code& operand);
Code infix(const Code& left, std::string_view symbol, Binding binding, const Code& right);
Code conditional(const Code& condition, const Code& then, const Code& otherwise);
Code call(std::string_view function, std::span<const Code> arguments);
Code call(std::string_view function, const Code& argument);

/// "a, b, c"
std::string comma_separated(std::span<const Code> items);

/// A decimal number, which may start with a minus sign.
Code numeral(std::string text);

/// The opcode as C's operator on `operand_type`, if it has one. Promotion and overflow are the caller's concern.
std::optional<Code> apply_operator(ir::loop::Opcode opcode, DType operand_type, std::span<const Code> operands);

/// The definitions that come before a kernel, in the order in which it came to need them.
class Prelude {
 public:
  /// Adds a definition, unless it is there already.
  void define(const std::string& definition) {
    if (defined_.insert(definition).second) text_ += definition + "\n\n";
  }

  const std::string& text() const { return text_; }

 private:
  std::set<std::string> defined_;
  std::string text_;
};

}  // namespace tensorc::compiler::c
