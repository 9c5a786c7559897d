#pragma once

#include <span>
#include <vector>

#include "ir/tensor/program.hpp"

namespace tensorc::ir {

/// `roots`, with each tensor that `replacements` lists read as the one that it gives, which has the same shape.
std::vector<Definition> replaced(std::span<const Definition> roots, NodeMap<Definition, Definition> replacements);

}  // namespace tensorc::ir
