#pragma once

// Arithmetic with twice the digits of f64, written in the tensor IR itself.

#include <optional>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// The number high + low.
struct Twofold {
  ir::Scalar high;
  std::optional<ir::Scalar> low{};

  /// To the nearest f64. A low part that has overflowed is left out.
  ir::Scalar rounded() const;
};

Twofold twofold_sum(const Twofold& a, const Twofold& b);
Twofold twofold_product(const Twofold& a, const Twofold& b);

/// The sum of `term` over the domain of `sum`, where `condition` holds: a bound on its terms, its high part and its low
/// part. Whatever the order of the terms, the high part is exact.
std::vector<ir::Definition> twofold_reduction(const ir::Definition& sum, const ir::Scalar& condition,
                                              const Twofold& term);

}  // namespace tensorc::compiler
