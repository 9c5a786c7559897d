#pragma once

#include <span>

#include "compiler/sparse/graph.hpp"
#include "compiler/sparse/mask_tiles.hpp"

namespace tensorc::compiler::sparse {

/// Gives each tensor of a program's graph its memory, and the phases that compute it. After the `inputs`, the program
/// has those of the `masks`. After the `outputs`, it has the faults of the `checks`.
void add_phases(Draft& draft, const ir::Program& program, const Graph& graph, std::span<const Format> inputs,
                std::span<const TiledMask> masks, std::span<const Format> outputs, std::span<const ir::Check> checks);

}  // namespace tensorc::compiler::sparse
