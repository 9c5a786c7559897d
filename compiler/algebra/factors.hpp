#pragma once

// A factorization that one program hands to another. It has the form of LU, whichever routine has made it.

#include <optional>

#include "compiler/algebra/context.hpp"

namespace tensorc::compiler::algebra {

/// As the first two results of the routine `lu`.
struct LuFactors {
  Expr triangles;
  Expr order;
};

/// Those that the program's own solves use. They are a call of `lu` that promises no `pivots`.
LuFactors any_lu(const Expr& matrix);
bool is_any_lu(const ir::Definition& tensor);
/// What such a call becomes.
Expr any_lu_for(const ir::Definition& call, const Matrix& matrix, Context& context);

/// The solution for the matrix that has these factors, or for its adjoint.
Expr solved_by(const LuFactors& factors, const Expr& b, bool is_adjoint);
/// Its inverse, as a chain that is not formed where it is only multiplied.
Expr inverted_by(const LuFactors& factors);

}  // namespace tensorc::compiler::algebra
