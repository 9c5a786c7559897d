// Brings the factors of a GPU's dots into shared memory. A step has two halves, and while one kind of dot works, the
// factors of the other kind are on their way:
//
//     wait for K;  start to copy V;           s = q K'
//     wait for V;  start to copy the next K;  p = f(s);  o += p V
//
// A sum that is taken in slices has a ring of them, and each turn starts to refill the one that the last turn used.
#pragma once

#include <memory>

#include "compiler/lower/backend.hpp"

namespace tensorc::compiler {

std::unique_ptr<Dots> staged_dots(TileBlock& block);

}  // namespace tensorc::compiler
