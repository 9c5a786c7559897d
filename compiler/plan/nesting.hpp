#pragma once

// Whether a generated reduction can be computed inside the kernel that reads it, and never be stored.

#include <optional>
#include <span>
#include <vector>

#include "compiler/analyze/variables.hpp"
#include "compiler/target.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// A reduction this short is unrolled, and can stand anywhere.
inline constexpr std::int64_t longest_unrolled = 16;

/// A kernel, as a place to compute reductions in.
struct Host {
  Sizes shape;
  /// The axes that its long reductions depend on, once one has settled that. The others run along its rows.
  std::optional<VariableSet> row_identity{};
  std::int64_t line_bytes = 0;  ///< What its scans take for each row.

  std::vector<int> row_axes() const;
};

/// One load in a kernel, maybe from within a reduction that the kernel computes.
struct Use {
  Sizes extents;  ///< Of the host's axes, then of the variables of the reductions around the load.
  std::vector<ir::Index> subscripts;
  bool in_loop = false;  ///< Whether a reduction around it is itself computed at every step of a loop.

  /// The uses that the body of `reduction` makes through `load`, if `reduction` is computed at this one.
  Use inside(const ir::Definition& reduction, const ir::Scalar& load, const Host& host) const;
};

/// Whether a kernel keeps the machine busy with one row for each value of the axes in `row_identity`.
bool has_enough_rows(const Sizes& shape, VariableSet row_identity, const Target& target);

/// Whether a reduction is so short, and the host so small, that it is best computed anew at each point.
bool can_repeat_at_points(const Host& host, const ir::Definition& reduction, std::span<const Use> uses,
                          const Target& target);

/// Takes the reduction into the host, if computing it at all these uses costs no more than a kernel of its own.
bool try_nesting(Host& host, const ir::Definition& reduction, std::span<const Use> uses, const Target& target);

/// Takes a scan into the host, if each of the host's rows reads a row of its own. Returns where its terms then are.
std::optional<Use> try_nesting_scan(Host& host, const ir::Definition& scan, std::span<const Use> uses,
                                    const Target& target);

}  // namespace tensorc::compiler
