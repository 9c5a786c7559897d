#pragma once

#include <span>

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// The 16-bit tensors that both passes have to round. Otherwise one is rounded only where it is stored, so that scores
/// which are made again need not be those of the saved statistics. That matters under a logarithm of exponentials,
/// whose gradient takes 1 from a weight that may be nearly 1.
ir::NodeSet<ir::Definition> rounded_in_both_passes(std::span<const ir::Definition> forward);

/// The same tensors, computed with those roundings.
std::vector<ir::Definition> with_rounding_fixed(std::span<const ir::Definition> forward);

}  // namespace tensorc::compiler
