#pragma once

// Quicker ways to the adjoint of a read that slides over its tensor, as `x[2 * i + k]` does. Each gives what
// `accumulated` does, or nothing if it does not apply.

#include <optional>

#include "kernels/derivative/accumulate.hpp"
#include "kernels/derivative/preimage.hpp"

namespace tensorc::kernels::derivative {

/// A convolution's adjoint is a product with the windows of its cotangent. But where those of its input are fewer, it
/// is quicker to multiply first, which gives each of these an adjoint, and then to add them up where they overlap.
std::optional<Cotangent> through_windows(const Scalar& load, const Terms& terms, const Preimage& preimage);

/// Windows with a stride reach an element only by every so many of their places. With the axis split into its remainder
/// and its quotient by the stride, the sum goes over those alone.
std::optional<Cotangent> through_phases(const Scalar& load, const Terms& terms);

/// A table of relative positions, as in `T[minimum(i - j, 32)]`, is read at one place along each diagonal. Those are
/// summed first, so that only their totals are scattered.
std::optional<Cotangent> through_diagonals(const Scalar& gather, const Terms& terms);

/// That an element lies between the start of the first window and the end of the last.
Guard reach_of_windows(const Scalar& load);

}  // namespace tensorc::kernels::derivative
