#pragma once

#include <string>
#include <vector>

#include "compiler/parse/syntax.hpp"

namespace tensorc::compiler {

struct InputNames {
  std::vector<std::string> all;  ///< As declared, or else in order of first use.
  /// Those that are not declared, and only stand where an index would.
  std::vector<std::string> like_indices;
};

/// Ties each name to its variable or index, and checks that indices stand only where single elements may.
InputNames resolve(syntax::Program& program);

}  // namespace tensorc::compiler
