#pragma once

#include "compiler/plan/cost.hpp"
#include "compiler/plan/layouts.hpp"

namespace tensorc::compiler {

/// Splits each reduction that has too few results to keep the machine busy. The parts are stored and then combined in
/// a fixed order, so the result is the same every time.
///
///     s = sum[k < 1000000](x[k])  ->  P[c < 62] = sum[k < 16384](where(..., x[16384 * c + k], 0));  s = sum[c](P[c])
ir::Program split_reductions(const ir::Program& program, const Layouts& layouts, const CostModel& cost);

/// How many rows keep the machine busy, if each goes to one team of threads. `are_contiguous` says whether a row's
/// elements are neighbours in memory; if not, neighbouring rows share a team's vectors.
std::int64_t rows_wanted(bool are_contiguous, const Target& target);

}  // namespace tensorc::compiler
