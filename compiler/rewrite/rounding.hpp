#pragma once

#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// Moves a cast to a narrower type into a map, if several definitions read the map and each makes that cast. If it is
/// then stored, it takes fewer bytes, and a library reads it where it lies.
///
///     T[i, j] = f(i, j);  astype(T, bf16) @ A, astype(T, bf16).mT @ B    ->    T[i, j] = astype(f(i, j), bf16)
ir::Program round_before_storing(const ir::Program& program);

}  // namespace tensorc::compiler
