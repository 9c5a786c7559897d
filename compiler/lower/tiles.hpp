#pragma once

#include <vector>

#include "compiler/lower/tiling.hpp"
#include "compiler/schedule/lower.hpp"

namespace tensorc::compiler {

/// A tile kernel, how it is cut, and where its tensors are.
struct TileNest {
  ir::tile::Kernel kernel;
  Tiling tiling;
  std::vector<Argument> arguments{};
  ir::NodeMap<ir::Definition, View> views{};
};

/// Lowers the tile IR to the loop IR.
LoweredNest lower(const TileNest& nest, const Target& target);

}  // namespace tensorc::compiler
