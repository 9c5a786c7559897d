#pragma once

// One spelling for values that differ only in sign, or in the order of operands and of the subscripts of symmetric
// tensors.

#include <cstdint>
#include <functional>

#include "compiler/analyze/permutations.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// A value has `either` sign if it is 0 or NaN, as on the diagonal of `V - V.mT`.
enum class Sign : std::uint8_t { plus, minus, either };

struct Signed {
  ir::Scalar value;
  Sign sign = Sign::plus;
};

using GroupOf = std::function<const SymmetryGroup&(const ir::Definition&)>;

/// Only if it `regroups` does it take signs out, and sums and products in any order. It then takes -0 for 0.
///
///     (B[j, i] - A[i]) * K[j, i]  ->  (A[i] - B[i, j]) * K[i, j], if B is symmetric and K antisymmetric
Signed normal_form(const ir::Scalar& value, bool regroups, const GroupOf& group_of);

}  // namespace tensorc::compiler
