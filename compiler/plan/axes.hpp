#pragma once

#include <vector>

#include "ir/index.hpp"
#include "tensorc/descriptor.hpp"

namespace tensorc::compiler {

/// Some of a definition's variables, in a chosen order, as the axes of a new tensor.
struct Axes {
  Shape shape;
  std::vector<ir::Index> subscripts;  ///< Of that tensor, in the definition's variables.
  std::vector<ir::Index> renaming;    ///< For each of the definition's variables, its axis there.

  Axes(const std::vector<int>& variables, const Shape& domain) : renaming(domain.size()) {
    for (const int variable : variables) {
      renaming[variable] = ir::Index::axis(static_cast<int>(shape.size()), domain[variable]);
      subscripts.push_back(ir::Index::axis(variable, domain[variable]));
      shape.push_back(domain[variable]);
    }
  }
};

}  // namespace tensorc::compiler
