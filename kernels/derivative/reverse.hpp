#pragma once

// Differentiation of the tensor IR. It runs while a program is traced, so every pass sees a derivative as ordinary
// definitions: one of a triangle is masked, and one of a streamed sum is streamed.

#include <span>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::kernels::derivative {

/// For each of `xs`, the derivative by it of the sum of `ys` times `cotangents`, which have their types and shapes.
std::vector<ir::Definition> reverse_mode(std::span<const ir::Definition> ys, std::span<const ir::Definition> xs,
                                         std::span<const ir::Definition> cotangents);

/// For each of `ys`, its derivative in the direction in which `xs` move by `tangents`.
std::vector<ir::Definition> forward_mode(std::span<const ir::Definition> ys, std::span<const ir::Definition> xs,
                                         std::span<const ir::Definition> tangents);

}  // namespace tensorc::kernels::derivative
