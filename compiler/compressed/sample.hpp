#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// `value`, in a box of these extents, with its gathers from much larger maps and reductions computed at just the
/// places that they read.
///
///     P[i, j] = sum[k](X[i, k] * Y[j, k]);  P[r[e], c[e]]  ->  W[e] = sum[k](X[r[e], k] * Y[c[e], k]);  W[e]
ir::Scalar sampled(const ir::Scalar& value, const Sizes& extents);

}  // namespace tensorc::compiler
