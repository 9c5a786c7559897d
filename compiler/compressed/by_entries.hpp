#pragma once

#include <optional>

#include "compiler/cost/cost.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

struct ByEntries {
  ir::Program program;
  /// A u32 that is not 0 if some matrix may have two entries at one place, which the program would get wrong.
  std::optional<ir::Definition> doubt{};
};

/// Makes the sums that read compressed matrices, and their thin reads such as a diagonal, go over the entries alone.
/// All else reads the dense matrix that the scatter gives.
///
///     sum[j](A[i, j] * x[j])  ->  the sum of values[e] * x[indices[e]], for e in the span of row i
ByEntries sum_by_entries(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
