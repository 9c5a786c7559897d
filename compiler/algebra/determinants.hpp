#pragma once

#include "compiler/algebra/context.hpp"

namespace tensorc::compiler::algebra {

/// One result of `det`, `slogdet` or `adjugate`, from the factorization of its matrix.
Expr determinant_for(const ir::Definition& call, const Matrix& matrix, Context& context);

}  // namespace tensorc::compiler::algebra
