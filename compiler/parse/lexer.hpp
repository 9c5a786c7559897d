#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "compiler/parse/source.hpp"
#include "tensorc/expr.hpp"

namespace tensorc::compiler {

struct Token {
  enum class Kind : std::uint8_t {
    name,
    number,
    string,     ///< With its quotes.
    symbol,     ///< An operator, a bracket or punctuation.
    separator,  ///< A `;`, or a line's end outside brackets.
    end,
  };

  Kind kind;
  std::string_view text;
  Span span;
};

/// The tokens of `source`, the last of which is `end`. Their brackets match.
std::vector<Token> tokenize(const Source& source);

/// The literal that a number token spells.
Expr value_of_number(const Source& source, const Token& token);

}  // namespace tensorc::compiler
