#include "compiler/fuse/tile_source.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace tensorc::compiler {

TileSource::TileSource(const ir::tile::Kernel& kernel) : TileSource(kernel.extents) {
  const int first_position = make("first", DType::f32).tensor().position();
  for (const ir::tile::Statements* statements : {&kernel.before, &kernel.sweep, &kernel.after}) {
    for (const ir::tile::Statement& statement : *statements) {
      const ir::Scalar& target = target_of(statement);
      if (ir::tile::is_tile(target)) count_ = std::max(count_, target.tensor().position() - first_position + 1);
    }
  }
}

ir::tile::Tile TileSource::make(std::string_view name, DType dtype, const std::optional<ir::Index>& across) {
  const int number = count_++;
  return ir::tile::make_tile(fmt::format("{}{}", name, number), number, dtype, row_, across);
}

}  // namespace tensorc::compiler
