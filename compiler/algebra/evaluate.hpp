#pragma once

#include "compiler/algebra/context.hpp"

namespace tensorc::compiler::algebra {

/// The definitions that compute a chain in the order that is estimated to be fastest. It counts the products that
/// other chains have made as free, and half of a Hermitian result. An inverse is stored only if nothing dense is
/// beside it. `like` has the rows and the type of the result.
Expr evaluate(const Chain& chain, const Matrix& like, Context& context);

/// The chain times `b`, from the right to the left.
Expr applied(const Chain& chain, const Expr& b);

}  // namespace tensorc::compiler::algebra
