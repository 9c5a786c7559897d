#pragma once

// Traces a body on stand-ins for its arguments, and then rewrites what it built to read the arguments themselves.

#include <vector>

#include "kernels/trace.hpp"

namespace tensorc::kernels {

/// `body` for each item along the first axis of `batches`, which must have one extent. Every definition and check that
/// depends on an item gets that axis in front, and the other results stay as they are:
///
///     y[i] = sum[k](W[i, k] * x[k])    becomes    y[b, i] = sum[k](W[i, k] * X[b, k])
std::vector<Expr> batched(const Body& body, const std::vector<Expr>& batches);

/// What `body(arguments)` gives. But it sees inputs, however the arguments were computed, and so builds the same for
/// all of one signature. It must read nothing else of the trace.
std::vector<Expr> traced_apart(const Body& body, const std::vector<Expr>& arguments);

}  // namespace tensorc::kernels
