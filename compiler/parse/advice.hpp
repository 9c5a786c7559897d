#pragma once

// What to tell someone who writes NumPy's spelling, or misspells an op.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "compiler/parse/lexer.hpp"

namespace tensorc::compiler {

/// For calling `name`, which is no op.
std::string advice_on_unknown_op(std::string_view name);

/// For `np.exp(x)` or `x.sum(0)`. `owner` is what stands before the dot, and `rest` has all tokens after it.
std::optional<std::string> advice_on_attribute(const Source& source, Span owner, std::span<const Token> rest);

}  // namespace tensorc::compiler
