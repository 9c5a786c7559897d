#pragma once

// What the form of a square matrix shows of it, beyond its zeros.

#include "compiler/algebra/context.hpp"

namespace tensorc::compiler::algebra {

/// Each implies those before it.
enum class Definiteness : std::uint8_t {
  unknown,
  hermitian,
  semidefinite,
  definite,  ///< In exact arithmetic. Rounding may have made it singular.
  promised,  ///< By `posdef`.
};

/// So `X.mH @ X + 2 * eye(n)` is definite, and `H @ posdef(P) @ H.mH + posdef(R)` is promised to be.
Definiteness definiteness_of(const Chain& chain, Context& context);

/// Whether it is the Q of `qr`, or the vectors of `eigh` or `svd`.
bool is_unitary(const Matrix& matrix);

}  // namespace tensorc::compiler::algebra
