#pragma once

#include <span>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::kernels::derivative {

/// The maxima and minima whose values make no difference to `results`, as that of `exp(s - m) / sum(exp(s - m))` does
/// not. The derivative by one is 0, but would be computed as a sum of terms that cancel, and a search for its place.
/// `definitions` are all that the results depend on, each after what it reads.
std::vector<ir::Definition> harmless_shifts(const std::vector<ir::Definition>& definitions,
                                            std::span<const ir::Definition> results);

}  // namespace tensorc::kernels::derivative
