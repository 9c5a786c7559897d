#pragma once

// Factorizations and solves in local memory, in place. The caller puts barriers around them.

#include "compiler/schedule/local/workshop.hpp"

namespace tensorc::compiler {

void emit_cholesky(const Workshop& shop, const ir::Definition& factor);

/// Forward substitution with the lower triangle of `matrix`.
void emit_substitution(const Workshop& shop, const ir::Definition& solution, const ir::Definition& matrix);

}  // namespace tensorc::compiler
