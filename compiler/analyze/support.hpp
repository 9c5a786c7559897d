#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Support, forward: finds where each tensor must be 0 or -inf, and writes that into the program as masks. A product is
/// masked where either factor is, a sum outside the hull of its terms, the `exp` of -inf with 0, and every read of a
/// tensor outside its support. The passes after this one need only look at masks.
///
///     P[i, j] = sum[k](where(k <= i, A[i, k], 0) * where(j <= k, B[k, j], 0));  y = f(P[i, j])
///  -> P[i, j] = sum[k](where((k <= i) & (j <= k), A[i, k] * B[k, j], 0));       y = f(where(j <= i, P[i, j], 0))
///
/// A support that is a thin union of zones is kept as one, and masks the sums that read it.
///
/// Only products skip inf and NaN: in their terms that are zero by structure, and in their elements that a mask hides.
/// So this is not for `strict`. Any other NaN is kept, and a product of such a factor looks for it on the side:
///
///     T[i, k] = A[i, k] * where(k <= i, 1, 0);  P[i, j] = sum[k](T[i, k] * B[k, j])
///  -> P[i, j] = where(max[k]((k > i) & isnan(0 * A[i, k])), nan, sum[k](where(k <= i, A[i, k] * B[k, j], 0)))
ir::Program expose_zeros(const ir::Program& program);

}  // namespace tensorc::compiler
