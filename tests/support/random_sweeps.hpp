#pragma once

#include <cstdint>

#include "tests/support/trial.hpp"

namespace tensorc::testing {

/// A program that makes a matrix of scores from products, works on its elements, and reduces it along one axis, with
/// its axes in any order. Most can be streamed. A seed gives the same example on every machine.
Example random_sweep(std::uint64_t seed);

/// One of the shape of a backward pass, with sums along the rows, the columns and the batch.
Example random_backward_sweep(std::uint64_t seed);

}  // namespace tensorc::testing
