#pragma once

// A block-sparse mask that ordinary code reads, as that of attention is, is never made dense. It is copied into equal
// tiles, which a grid of tile numbers finds. The grid then tells a tile kernel what to skip:
//
//     M[i, j]  ->  (grid[i // 64, j // 64] >= 0) & tiles[grid[i // 64, j // 64], i % 64, j % 64]

#include <vector>

#include "compiler/sparse/stores.hpp"

namespace tensorc::compiler::sparse {

struct TiledMask {
  ir::Definition input;
  ir::Definition grid;
  ir::Definition tiles;
  Mesh mesh;                                   ///< The cuts of both the input and the tiles.
  Relation cells;                              ///< Those that are in the input's blocks.
  std::shared_ptr<const ir::Pattern> pattern;  ///< Of the tiles, which may reach past the input's end.

  /// The share of the grid that has tiles.
  double share() const;
  /// Adds the table of the grid, and the phases that fill the tiles. Returns where these two are.
  std::pair<Store, Store> add_to(Draft& draft, const Store& blocks) const;
};

/// Finds the inputs that serve only as masks, and that some map would have to make dense. It replaces their loads, and
/// gives the program the grid and the tiles of each as further inputs.
std::vector<TiledMask> read_masks_by_tiles(ir::Program& program, std::span<const Format> inputs);

}  // namespace tensorc::compiler::sparse
