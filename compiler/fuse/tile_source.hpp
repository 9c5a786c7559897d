#pragma once

#include <optional>
#include <string_view>

#include "ir/tile/kernel.hpp"

namespace tensorc::compiler {

/// Makes the tiles of one kernel, each with a number of its own.
class TileSource {
 public:
  explicit TileSource(const ir::tile::Extents& extents) : row_(extents.row()) {}
  /// For more tiles beside those that a kernel has.
  explicit TileSource(const ir::tile::Kernel& kernel);

  /// `across` is the variable beside the row, if there is one.
  ir::tile::Tile make(std::string_view name, DType dtype, const std::optional<ir::Index>& across = {});

 private:
  ir::Index row_;
  int count_ = 0;
};

}  // namespace tensorc::compiler
