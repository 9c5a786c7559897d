#pragma once

// Which way a product goes: to the library, as boxes, or into a generated kernel.

#include <optional>

#include "compiler/analyze/product.hpp"
#include "compiler/cost/cover.hpp"

namespace tensorc::compiler {

/// A product that goes to the library, whatever the layouts turn out to be.
struct LibraryRoute {
  Product product;
  /// The variables along (i, j, k) that the cover cuts. Where there is none, the cover spans all of that kind as one.
  std::array<std::optional<int>, 3> cut_variables;
  Cover cover;
  double seconds;
};

/// The library's route, if that is faster than generated code.
std::optional<LibraryRoute> library_route(const ir::Definition& definition, const CostModel& cost);

/// What computing and storing a definition takes, by the better route.
double seconds_for(const ir::Definition& definition, const CostModel& cost);

}  // namespace tensorc::compiler
