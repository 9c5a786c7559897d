#pragma once

#include <cstdint>
#include <vector>

#include "tests/support/trial.hpp"

namespace tensorc::testing {

/// A contraction or reduction whose result or terms are symmetric or antisymmetric in some axes, however that is
/// spelled.
Example random_symmetric_example(std::uint64_t seed);

/// The executors, with targets on which arithmetic is so slow that even tiny programs are kept to their wedges. For
/// most seeds, products go to the library.
std::vector<Executor> symmetry_executors(std::uint64_t seed);

}  // namespace tensorc::testing
