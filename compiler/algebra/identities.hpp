#pragma once

// The ways to invert a matrix. Each is a row of one table, and the cost model chooses among those that apply.

#include <optional>

#include "compiler/algebra/properties.hpp"

namespace tensorc::compiler::algebra {

/// A square matrix, with what is known of it.
struct Subject {
  Matrix matrix;
  Chain structure;
  Band band;
  Definiteness definiteness;

  /// Its name, or as in "a matrix of order 300".
  std::string description() const;
};

/// The same for a matrix and for its adjoint, so that one factorization serves all solves and determinants.
/// If the first to ask wants it factored `is_whole`, only LU and Cholesky are considered.
const Inverse& inverse_of(const Matrix& given, Context& context, bool is_whole = false);

/// What `solve` or `solve_triangular` multiplies its right side by.
Chain inverse_chain(const Matrix& matrix, const ir::Call& call, Context& context);

/// The Cholesky factor of a narrow band, from its lower triangle, if that is faster than the dense one.
std::optional<Expr> band_cholesky(const Matrix& lower, Context& context);

}  // namespace tensorc::compiler::algebra
