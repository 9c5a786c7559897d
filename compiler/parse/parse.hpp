#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/trace.hpp"

namespace tensorc::compiler {

struct Results {
  std::vector<Expr> tensors;
  std::vector<std::string> names;  ///< Empty for one that is not written as a name, nor assigned to one.
};

struct ParsedProgram {
  std::vector<std::string> inputs;  ///< As declared, or else in order of first use.
  /// Safe to call from several threads. Its faults quote the line, with a caret under the place.
  kernels::Body body;
  std::function<Results(const std::vector<Expr>&)> body_with_names;
  /// The inputs that may be meant as indices, since they only stand where those do.
  std::vector<std::string> like_indices;
};

/// Finds every fault that needs no types or shapes to be seen.
ParsedProgram parse(std::string_view text);

}  // namespace tensorc::compiler
