#pragma once

// A scatter by sorting. Once the entries are in order of place, those of one place are a segment, and the result
// gathers them. No thread may add up a long segment alone, so each chunk of 32 entries first sums the segment that it
// starts in, each chunk of 32 such sums does the same, and so on. A segment then takes at most a chunk from each level.

#include "compiler/cost/cost.hpp"
#include "compiler/scatter/entries.hpp"

namespace tensorc::compiler {

/// The sort depends on the places alone, so all scatters with the same places share it.
ir::Scalar sum_of_segments(const Entries& entries, const CostModel& cost);

double seconds_by_segments(const Entries& entries, const CostModel& cost);

}  // namespace tensorc::compiler
