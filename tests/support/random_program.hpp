#pragma once

#include <cstdint>

#include "tests/support/random_draft.hpp"
#include "tests/support/trial.hpp"

namespace tensorc::testing {

/// A valid program of one to eight statements from every family of ops, with layouts for its inputs and outputs.
/// A seed gives the same example on every machine.
Example random_example(std::uint64_t seed, TypeFilter favoured = any_type);

}  // namespace tensorc::testing
