#pragma once

// When a long reduction or scan is cut into parts so as to keep the machine busy, and what the parts are like.

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/schedule/indexer.hpp"
#include "compiler/target.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Parts start at multiples of this, so that they are as aligned as the whole.
inline constexpr std::int64_t part_alignment = 1024;
/// Each extent below this would make a kernel of its own, so of those only `few_parts` is used.
inline constexpr std::int64_t long_extent = Indexer::largest_fixed + 1;
inline constexpr std::int64_t few_parts = 16;

/// The parts of a sum down columns have this many rows, or twice as many, if a kernel along the rows is to take them.
/// Short parts share out evenly and need no compensation.
inline constexpr std::int64_t short_column_part = 16;

/// How many rows keep the machine busy, if each goes to one team of threads. `are_contiguous` says whether a row's
/// elements are neighbours in memory; if not, neighbouring rows share a team's vectors.
std::int64_t rows_wanted(bool are_contiguous, const Target& target);

/// What the part at `subscripts` brings to the whole, where `parts` is a reduction or fold with a result for each.
/// The components of a fold are stored as one tensor where a type holds them all, so that one pass gives them.
ir::Scalar total_of_part(const ir::Definition& parts, const std::vector<ir::Index>& subscripts, const Target& target);

/// A scan that has too few rows, as one over parts of them: `shape` has the part's number before the scan axis, and
/// each part's first term also holds the total of all earlier parts.
struct SplitScan {
  Sizes shape;
  ir::Scalar value;
  ir::Scalar active;
  std::optional<ir::Scalar> end;  ///< The sum up to the end of the part, unless sums are exact.
};
std::optional<SplitScan> split_scan(const ir::Definition& scan, const Target& target);

}  // namespace tensorc::compiler
