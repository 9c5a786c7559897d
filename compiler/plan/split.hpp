#pragma once

#include <optional>

#include "compiler/plan/cost.hpp"
#include "compiler/plan/layouts.hpp"

namespace tensorc::compiler {

/// Splits each reduction that has too few results to keep the machine busy. The parts are stored and then combined in
/// a fixed order, so the result is the same every time.
///
///     s = sum[k < 1000000](x[k])  ->  P[c < 62] = sum[k < 16384](where(..., x[16384 * c + k], 0));  s = sum[c](P[c])
///
/// A reduction over a narrow band is instead made to run across the band alone, so that it is short and unrolls.
ir::Program split_reductions(const ir::Program& program, const Layouts& layouts, const CostModel& cost);

/// A scan that has too few rows, as one over parts of them: `shape` has the part's number before the scan axis, and
/// each part's first term also holds the sum of all earlier parts.
struct SplitScan {
  Shape shape;
  ir::Scalar value;
  ir::Scalar active;
};
std::optional<SplitScan> split_scan(const ir::Definition& scan, const Target& target);

/// How many rows keep the machine busy, if each goes to one team of threads. `are_contiguous` says whether a row's
/// elements are neighbours in memory; if not, neighbouring rows share a team's vectors.
std::int64_t rows_wanted(bool are_contiguous, const Target& target);

}  // namespace tensorc::compiler
