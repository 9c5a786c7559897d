#pragma once

// Text of expressions for the printers, with no more parentheses than Python's grammar needs.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace tensorc::ir {

enum class Precedence : std::uint8_t { comparison, bit_or, bit_xor, bit_and, shift, sum, product, prefix, power, atom };

struct Phrase {
  std::string text;
  Precedence precedence = Precedence::atom;

  /// The text, to stand where nothing may bind less tightly than `least`.
  std::string at(Precedence least) const { return precedence < least ? "(" + text + ")" : text; }
};

inline Phrase numeral(std::string text) {
  const Precedence precedence = text.starts_with('-') ? Precedence::prefix : Precedence::atom;
  return {std::move(text), precedence};
}

inline Phrase prefix(std::string_view symbol, const Phrase& operand) {
  return {fmt::format("{}{}", symbol, operand.at(Precedence::power)), Precedence::prefix};
}

/// Powers group to the right, comparisons not at all, and the rest to the left.
inline Phrase infix(const Phrase& a, std::string_view symbol, const Phrase& b, Precedence precedence) {
  const auto tighter = static_cast<Precedence>(static_cast<int>(precedence) + 1);
  const bool is_power = precedence == Precedence::power;
  const Precedence left = is_power || precedence == Precedence::comparison ? tighter : precedence;
  const Precedence right = is_power ? Precedence::prefix : tighter;
  return {fmt::format("{} {} {}", a.at(left), symbol, b.at(right)), precedence};
}

}  // namespace tensorc::ir
