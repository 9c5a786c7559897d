#pragma once

#include "compiler/parse/syntax.hpp"

namespace tensorc::compiler {

/// How deep brackets, operators and subscripts may nest. Every walk of the tree recurses no deeper.
inline constexpr int max_nesting = 200;

/// Reads a program's source by this grammar, in which lists take commas, and may end in one:
///
///     program    = ["lambda" list of NAME ":"] lines
///     line       = list of ([NAME ["[" bindings "]"] "="] expression)
///     binding    = NAME ["<" expression]
///     expression = unary, joined by:  == != < <= > >=  (once),  |  ,  ^  ,  &  ,  << >>  ,  + -  ,  * / // % @
///     (tightest) unary      = ("-" | "+" | "~") unary | postfix ["**" unary] postfix    = atom {"." NAME | "["
///     subscripts "]"} atom       = NUMBER | STRING | NAME | "(" expressions ")" | "[" expressions "]"
///                | NAME "(" arguments ")" | NAME "[" bindings "]" "(" expression ")"
void read_program(syntax::Program& program);

}  // namespace tensorc::compiler
