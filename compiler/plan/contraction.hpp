#pragma once

// What layouts mean for a product's route. A GPU may leave it in its own, to one kernel (`schedule/blocking.hpp`).
// A CPU's kernels would gather a permuted one, which is slower than copying it for the library.

#include <optional>
#include <span>

#include "compiler/cost/cost.hpp"
#include "compiler/cost/layouts.hpp"
#include "compiler/cost/route.hpp"

namespace tensorc::compiler {

/// As `library_route`, for a product that is written to `result`.
std::optional<LibraryRoute> library_route_to(const ir::Definition& product, const TensorLayout& result,
                                             const Layouts& layouts, const CostModel& cost);

/// Against the library, with the copies that it needs to write `result`. If the product goes through a map that the
/// library cannot do, that `is_copied` in any case.
bool staging_beats_library(const LibraryRoute& route, const TensorLayout& result, bool is_copied,
                           const Layouts& layouts, const CostModel& cost);

/// The product that a map had better compute on its way to `result`, if it reads just one, and that is faster so.
std::optional<ir::Definition> product_to_stage_in(const ir::Scalar& value, const TensorLayout& result,
                                                  const Layouts& layouts, const CostModel& cost);

/// Whether one of those ways beats a tile kernel or a local one that stands for one product and some maps. Its
/// `seconds` suppose that it finds matrices in memory.
bool is_better_apart(std::span<const ir::Definition> members, double seconds, const Layouts& layouts,
                     const CostModel& cost);

}  // namespace tensorc::compiler
