#pragma once

#include <functional>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler::sparse {

/// One way for an expression not to be zero: all these loads find a block, and all these linear indices are `>= 0`.
struct Clause {
  std::vector<ir::Scalar> loads{};
  std::vector<ir::Index> constraints{};

  bool always_holds() const { return loads.empty() && constraints.empty(); }
};

/// Clauses outside all of which `value` is zero. `is_sparse` tells the loads that may find no block.
///
///     where(j <= i, A[i, j] * x[j], 0) + sin(B[j, i])  ->  A[i, j] and i - j >= 0;  B[j, i]
///
/// Unless `strict`, an absent block times or over anything counts as zero.
std::vector<Clause> clauses_of(const ir::Scalar& value, const std::function<bool(const ir::Scalar&)>& is_sparse,
                               bool strict);

}  // namespace tensorc::compiler::sparse
