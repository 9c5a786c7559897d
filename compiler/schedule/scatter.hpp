#pragma once

#include "compiler/schedule/lower.hpp"

namespace tensorc::compiler {

/// The kernel for a scatter whose `Collisions` are settled. The nest gives its memory: all that it reads is stored, and
/// unless it is a permutation, its result holds zeros.
LoweredNest lower_scatter(const ir::Definition& scatter, Nest nest, const Target& target);

}  // namespace tensorc::compiler
