#pragma once

#include <string>
#include <vector>

#include "compiler/parse/syntax.hpp"

namespace tensorc::compiler {

/// Ties each name to its variable or index, and checks that indices stand only where single elements may.
/// Returns the names of the inputs, in order of first use.
std::vector<std::string> resolve(syntax::Program& program);

}  // namespace tensorc::compiler
