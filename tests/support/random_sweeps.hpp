#pragma once

#include <cstdint>

#include "tests/support/trial.hpp"

namespace tensorc::testing {

/// A program that makes a matrix of scores from products, works on its elements, and reduces it along one axis, with
/// its axes in any order. Most can be streamed. A seed gives the same example on every machine.
Example random_sweep(std::uint64_t seed);

}  // namespace tensorc::testing
