#pragma once

#include <cstdint>
#include <vector>

#include "compiler/schedule/nest.hpp"
#include "compiler/target.hpp"

namespace tensorc::compiler {

/// One load or store in a kernel.
struct Touch {
  int argument;
  ir::Index offset;
  int bytes;         ///< Of an element.
  double footprint;  ///< The bytes that it reaches in all.
  double count;      ///< How often it runs.
  bool is_store;
  bool in_row;      ///< Whether it runs along a row, rather than once for each.
  bool is_aligned;  ///< Whether its argument is aligned to a vector.

  /// How far it moves when a variable grows by one.
  Size step(int variable) const;
  bool moves_with(const std::vector<int>& variables) const;
};

/// A scan that a kernel computes itself, and the subscripts of the first element of the row that it reads.
struct NestedScan {
  ir::Definition tensor;
  std::vector<ir::Index> row;
};

/// What the scheduler goes by: how an expression touches memory, reductions and all.
struct Survey {
  Sizes extents;  ///< Of all variables: those that were given, then those of each reduction.
  int given = 0;  ///< How many were given.
  std::vector<Touch> touches{};
  std::vector<ir::Index> indices{};           ///< Those that are tested, or used as values.
  std::vector<ir::Definition> reductions{};   ///< Those that are computed once a row; of a fold, its first component.
  std::vector<NestedScan> scans{};            ///< Each after those that it reads.
  std::vector<std::vector<int>> row_loops{};  ///< The variables of each loop along a row.
  int widest = 1;                             ///< The largest type computed in, in bytes.
  int nodes = 0;                              ///< In the code for one element, with short reductions unrolled.
  double operations = 0;                      ///< In all.
  int components = 0;                         ///< That the `reductions` and the scan carry, beyond one each.
  bool is_ordered = false;                    ///< Whether the terms along some row must be taken in order.
  bool has_inner_reductions = false;          ///< Whether some are computed at each step of a loop.
  bool sums_segments = false;  ///< Whether some rows are segments, which are short, and end where the data says.

  /// Whether a touch is large enough that the schedule should suit it.
  bool is_heavy(const Touch& touch) const;
  /// Whether it is heavy and has no neighbours in memory along any variable, so that each element is an access.
  bool is_scattered(const Touch& touch) const;
  /// Whether it stands in a loop along a row but does not move there, and so is read ahead of it.
  bool is_hoisted(const Touch& touch) const;
  /// Whether it is of a whole kernel, whose first touch is its store.
  bool stores() const { return !touches.empty() && touches.front().is_store; }
  /// The extent of all of these together that a schedule is chosen for.
  std::int64_t extent_of(const std::vector<int>& variables) const;
};

/// All that a kernel does.
Survey survey_kernel(const Nest& nest, const Target& target);

/// One reduction or scan of the kernel, in its own variables.
Survey survey_reduction(const ir::Definition& reduction, const Nest& nest, const Target& target);

}  // namespace tensorc::compiler
