#pragma once

// Fits a product that goes to the library onto the layouts of its operands and result.

#include <optional>
#include <vector>

#include "compiler/cost/layouts.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/plan/plan.hpp"

namespace tensorc::compiler {

/// A tensor that the library reads: one of the program's own, or a copy of a factor that is packed for it.
struct GemmOperand {
  ir::Definition tensor;
  TensorLayout layout;
  ir::Zone demand;
};

/// Calls whose addresses are offsets from element (0, ..., 0) of the two operands and of the result.
struct GemmCalls {
  GemmOperand left;
  GemmOperand right;
  /// Those whose beta is 0 come first. Alpha holds the constant factors that were not packed.
  std::vector<symbolic::Gemm> calls;
  double seconds;  ///< To rank them by: copies count for more than their time.
  double calling_seconds = 0;
  double copying_seconds = 0;
};

/// The cheapest calls that write the product with these strides and alignment, if any can.
std::optional<GemmCalls> fit_gemm(const LibraryRoute& route, const TensorLayout& result, const Layouts& layouts,
                                  const CostModel& cost);

/// The product as a load from another that the library can always write: one whose axes are in the order (batch,
/// rows, columns), in a type that the target's library takes.
ir::Scalar through_plain_product(const LibraryRoute& route, const CostModel& cost);

}  // namespace tensorc::compiler
