#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/cost/cost.hpp"

namespace tensorc::compiler {

struct Algebra {
  ir::Program program;
  /// A u32 of rank 0, which is not 0 if an identity that was taken on trial has failed its check.
  std::optional<ir::Definition> doubt{};
  /// Which identities were used, and why.
  std::vector<std::string> notes{};
};

/// Writes each solve, inverse and determinant in factorizations that suit its matrix, and orders the products around
/// them. `strict` keeps the order, and has only LU, and Cholesky for what is promised to be positive definite.
///
///     inv(X.mT @ X + eye(n)) @ X.mT @ y  ->  L = cholesky(X.mT @ X + eye(n));  L.mT \ (L \ (X.mT @ y))
Algebra apply_algebra(const ir::Program& program, const CostModel& cost);

}  // namespace tensorc::compiler
