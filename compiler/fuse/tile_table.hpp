#pragma once

#include <span>

#include "compiler/lower/tiling.hpp"

namespace tensorc::compiler {

struct TabledLiteral {
  ir::tile::Literal literal;
  bool is_select;  ///< Whether the sweep tests it, so that a tile is whole only if it holds throughout.
};

/// `TileSet::table` for some literals of a set that has its bounds, as the load of a new tensor. A tile may count as
/// partial although it is not.
ir::Scalar tile_table(const ir::tile::TileSet& tiles, std::span<const TabledLiteral> literals, const Tiling& tiling,
                      const ir::tile::Extents& extents);

/// `TileSet::order` for a set that has its table.
ir::Scalar order_by_work(const ir::tile::TileSet& tiles, const Tiling& tiling, const ir::tile::Extents& extents);

}  // namespace tensorc::compiler
