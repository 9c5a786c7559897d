#pragma once

#include <optional>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// An expression as a sum of two: one that is zero wherever a load of a compressed matrix is, and one without that
/// load. A zero that is missing from the matrix is zero by structure, so it stays 0 in a product or over a divisor.
///
///     (2 * A[i, j] + D[i, j]) * x[j]  ->  2 * A[i, j] * x[j]  and  D[i, j] * x[j]
struct Terms {
  ir::Scalar at_entries;
  std::optional<ir::Scalar> rest;
  /// If so, entries that share a place can be taken one by one.
  bool is_linear;
};

std::optional<Terms> split_by_load(const ir::Scalar& value, const ir::Scalar& load);

}  // namespace tensorc::compiler
