#pragma once

#include <vector>

#include "compiler/parse/syntax.hpp"

namespace tensorc::compiler {

/// How deep brackets, operators and subscripts may nest. Every walk of the tree recurses no deeper.
inline constexpr int max_nesting = 200;

/// Reads a program by this grammar, in which lists take commas, and may end in one:
///
///     line       = list of ([NAME ["[" bindings "]"] "="] expression)
///     binding    = NAME ["<" expression]
///     expression = unary, joined by:  == != < <= > >=  (once),  |  ,  &  ,  + -  ,  * / // % @  (tightest)
///     unary      = ("-" | "+" | "~") unary | postfix ["**" unary]
///     postfix    = atom {"." NAME | "[" subscripts "]"}
///     atom       = NUMBER | STRING | NAME | "(" expressions ")" | "[" expressions "]"
///                | NAME "(" arguments ")" | NAME "[" bindings "]" "(" expression ")"
std::vector<syntax::Statement> read_statements(const Source& source);

}  // namespace tensorc::compiler
