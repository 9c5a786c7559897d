#pragma once

#include <cstdint>
#include <vector>

#include "compiler/schedule/loops.hpp"
#include "compiler/schedule/schedule.hpp"

namespace tensorc::compiler {

/// Which rows a thread takes, from its number and its block's.
struct Grid {
  std::vector<Position> positions{};  ///< In each dimension of the schedule's grid.
  std::vector<Counter> counters{};    ///< The loops of a CPU task.
  Size blocks = 1;
  ir::Index thread{};  ///< In the block.
  ir::Index member{};  ///< In the team.
};

Grid map_grid(ir::loop::Builder& builder, Indexer& indexer, const Schedule& schedule, const Target& target);

}  // namespace tensorc::compiler
