#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/trace.hpp"

namespace tensorc::compiler {

struct ParsedProgram {
  std::vector<std::string> inputs;  ///< In order of first use.
  /// Safe to call from several threads. Its faults quote the line, with a caret under the place.
  kernels::Body body;
};

/// Finds every fault that needs no types or shapes to be seen.
ParsedProgram parse(std::string_view text);

}  // namespace tensorc::compiler
