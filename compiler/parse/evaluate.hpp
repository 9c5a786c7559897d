#pragma once

#include <vector>

#include "compiler/parse/parse.hpp"
#include "compiler/parse/syntax.hpp"

namespace tensorc::compiler {

/// Traces a resolved program on these inputs, and returns its results.
Results evaluate(const syntax::Program& program, const std::vector<Expr>& inputs);

}  // namespace tensorc::compiler
