#pragma once

#include <span>

#include "compiler/lower/tiling.hpp"

namespace tensorc::compiler {

struct TabledLiteral {
  ir::tile::Literal literal;
  bool is_select;  ///< Whether the sweep tests it, so that a tile is whole only if it holds throughout.
};

/// `TileSet::table` for some literals, as the load of a new tensor. A tile may count as partial although it is not.
ir::Scalar tile_table(std::span<const ir::Index> bounds, std::span<const TabledLiteral> literals, const Tiling& tiling,
                      const ir::tile::Extents& extents);

}  // namespace tensorc::compiler
