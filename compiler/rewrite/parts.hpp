#pragma once

#include <optional>
#include <vector>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/unions.hpp"
#include "compiler/cost/cost.hpp"
#include "compiler/rewrite/widen.hpp"

namespace tensorc::compiler {

struct Parts {
  ir::Definition whole;                      ///< The map that puts them together.
  std::vector<ir::Definition> reductions;    ///< Those that have more than one term. The map computes the others.
  Precision precision = Precision::written;  ///< That all of them need.
  bool are_flat = true;                      ///< Whether each zone fixes a variable, as a row or a diagonal does.

  double seconds(const CostModel& cost) const;
};

/// The terms of a reduction that count for the results at which `demand` holds, if they are a thin union.
std::optional<Union> thin_terms_of(const ir::Definition& definition, const ir::Scalar& demand = truth(true));

/// A reduction as one part for each zone of `terms`, a union over its domain. Each part has just the variables that
/// its zone leaves free, over just their ranges. Terms outside the union are left out.
///
///     y[i] = sum[j](where((i == 0) | (j == i - 1), A[i, j] * x[j], 0))
///  -> first = sum[j](A[0, j] * x[j]);  y[i] = where(i == 0, first, A[i, i - 1] * x[i - 1])
Parts parts_over(const ir::Definition& reduction, const Union& terms);

}  // namespace tensorc::compiler
