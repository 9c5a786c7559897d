// Copies by the GPU's copy engine, which takes a box of a strided matrix and lays it out as a swizzled panel.
#pragma once

#include <optional>
#include <vector>

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

/// One of the tile IR's variables, and how much of it a box has.
struct CopiedSide {
  int variable;
  int extent;
};

/// A factor as a tensor map.
struct BoxSource {
  int map;
  std::vector<ir::Index> item_axes;  ///< Its coordinates from axis 2 on, as indices of the item.

  /// Starts the copy of the box that has this corner.
  void copy(TileBlock& block, const ir::Index& along, const ir::Index& line, const ir::loop::Access& to,
            const ir::loop::Access& barrier) const;
};

/// None unless the target has tensor maps, and the factor is a load that is dense `along` its lines and aligned.
std::optional<BoxSource> box_source(TileBlock& block, const ir::Scalar& factor, CopiedSide along, CopiedSide lines);

}  // namespace tensorc::compiler
