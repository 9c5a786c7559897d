#pragma once

#include <vector>

#include "compiler/schedule/blocking.hpp"
#include "compiler/schedule/evaluator.hpp"
#include "compiler/schedule/grid.hpp"

namespace tensorc::compiler {

/// The product at each point of a thread's tile of the grid. All threads of the block must take part.
std::vector<Element> staged_product(ir::loop::Builder& builder, Indexer& indexer, Evaluator& evaluator,
                                    const Blocking& blocking, const Grid& grid, const Target& target);

}  // namespace tensorc::compiler
