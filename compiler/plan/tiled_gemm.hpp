#pragma once

// A gemm as a generated kernel, for GPUs whose library does not have it.

#include <span>

#include "compiler/cost/cost.hpp"
#include "compiler/plan/plan.hpp"
#include "compiler/schedule/lower.hpp"
#include "compiler/schedule/tiled_product.hpp"

namespace tensorc::compiler {

/// Whether the target's gemm of this type is such a kernel.
bool has_tiled_gemm(DType dtype, const Target& target);

struct TilingChoice {
  ProductTiling tiling;
  double terms;  ///< What the busiest multiprocessor could sum in the same time, at a library's rate.
};

TilingChoice choose_tiling(const GemmSize& size, DType dtype, const Target& target);

/// The call has no triangle, and its addresses count from the `arguments`, which are for c, a and b. The kernel takes
/// those, and then the scales if the call has any.
LoweredNest lower_gemm(const Gemm& call, std::span<const Argument> arguments, const Target& target);

}  // namespace tensorc::compiler
