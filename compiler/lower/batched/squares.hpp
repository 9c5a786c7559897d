#pragma once

// The points of a map that a thread computes at once, in registers.

#include <cstdint>
#include <vector>

#include "compiler/lower/batched/slots.hpp"

namespace tensorc::compiler {

/// The extents of such a square along the last two ranges.
struct Square {
  std::int64_t height = 1;
  std::int64_t width = 1;
};

/// The squares of a map that meet its demand, row by row. Those at the edges may reach beyond it.
struct SquareCover {
  struct Row {
    std::int64_t number;
    ir::Interval columns;
  };

  Square square;
  std::vector<Row> rows{};

  std::int64_t count() const;
};

/// Whether a map fills a tile with the results of folds.
inline bool is_product(const batched::Map& map) { return map.demand && !map.folds.empty(); }

/// Whether its folds have enough in common that a GPU's thread takes several terms of each at once.
inline bool folds_in_runs(const batched::Map& map) { return is_product(map) || std::ssize(map.folds) >= local_side; }

/// For a map that has a demand. On a CPU, by the square that fits the registers and takes the fewest loads and
/// multiplications in all.
SquareCover cover_of(const batched::Map& map, const Target& target);

/// For any other map among tiles. Its sides divide the ranges, and it leaves a square for each thread of the team.
Square square_of(const batched::Map& map, int team, const Target& target);

/// For a map that one thread takes from memory or to it. A CPU transposes what lies side by side there.
Square transfer_square_of(const batched::Map& map, int lanes, const Target& target);

}  // namespace tensorc::compiler
