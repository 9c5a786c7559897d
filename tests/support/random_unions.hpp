#pragma once

#include <cstdint>
#include <string>

#include "tests/support/random.hpp"

namespace tensorc::testing {

/// A condition on the row `i` and the column `j` of a matrix, which is mostly a union of rows, columns, diagonals and
/// blocks.
std::string random_union(Random& random, const std::string& i, const std::string& j, std::int64_t rows,
                         std::int64_t columns);

}  // namespace tensorc::testing
