#pragma once

#include <optional>

#include "compiler/lower/tiling.hpp"

namespace tensorc::compiler {

/// Each group has 64 rows, and all columns.
ir::tile::Layout group_layout(int groups);

/// None unless the target has pipelines, all dots are of one type of 16 bits, and there is enough work.
std::optional<Tiling> whole_width_pipeline(const ir::tile::Kernel& kernel, const Footprint& held, const Target& target);

}  // namespace tensorc::compiler
