#pragma once

// An element of a product that a mask hides is never computed, so it counts as finite. What is stored still counts.

#include <optional>

#include "compiler/analyze/variables.hpp"

namespace tensorc::compiler {

/// Knows which tensors are products, and which maps are made from them.
class HiddenProducts {
 public:
  void add_product(const ir::Definition& product) { derived_.insert(product); }
  /// Call it for each map, after those that it reads.
  void add_map(const ir::Definition& map);

  /// If a mask over `variables` hides elements of products in `value`, something to stand in its place that reads none.
  /// It is inf or NaN only where `value` is, whatever those elements are.
  ///
  ///     tanh(P[i, j] * g[j]) + b[i, j]  ->  where(isnan(0 * g[j]), nan, 0) + b[i, j]
  std::optional<ir::Scalar> stand_in_for(const ir::Scalar& value, VariableSet variables) const;

 private:
  ir::NodeSet<ir::Definition> derived_;
};

}  // namespace tensorc::compiler
