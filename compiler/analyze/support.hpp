#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Support, forward: finds where each tensor must be zero, and writes that into the program as masks. A product is
/// masked where either factor is, a sum outside the hull of its terms, and every read of a tensor outside its support.
/// The passes after this one need only look at masks.
///
///     P[i, j] = sum[k](where(k <= i, A[i, k], 0) * where(j <= k, B[k, j], 0));  y = f(P[i, j])
///  -> P[i, j] = sum[k](where((k <= i) & (j <= k), A[i, k] * B[k, j], 0));       y = f(where(j <= i, P[i, j], 0))
///
/// A masked zero times inf or NaN becomes 0, so this is not for `strict`.
ir::Program expose_zeros(const ir::Program& program);

}  // namespace tensorc::compiler
