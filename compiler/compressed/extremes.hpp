#pragma once

#include "compiler/compressed/entry_sum.hpp"

namespace tensorc::compiler {

/// The element of T at its own axes, if T is the `extremum` of the terms and not their sum. They are real, and no two
/// entries of `matrix` that are not 0 share a place. It takes scatters of maxima.
ir::Scalar extremum_over_entries(ir::Op extremum, const EntrySum& terms, const Compressed& matrix,
                                 const CostModel& cost);

}  // namespace tensorc::compiler
