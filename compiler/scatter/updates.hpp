#pragma once

// A scatter that adds each term to its element in memory, with no sort. On a CPU one thread owns an element, and takes
// its terms in order; a GPU does so only for short sums, and otherwise updates integers atomically.
//
// A small result is kept in several copies, which share out the entries and are summed at the end: for a CPU's threads
// to own, or so that a GPU's do not all wait for the same few words. One that most entries miss is not kept at all:
// each element names the last entry that it gets, and its sum is kept beside that.

#include "compiler/cost/cost.hpp"
#include "compiler/scatter/entries.hpp"

namespace tensorc::compiler {

ir::Scalar sum_by_updates(const Entries& entries, const CostModel& cost);

/// Infinite if the target cannot.
double seconds_by_updates(const Entries& entries, const CostModel& cost);

}  // namespace tensorc::compiler
