// How a tile kernel is cut for a CPU, and what its dots then cost.
#pragma once

#include <optional>

#include "compiler/lower/cpu/factors.hpp"
#include "compiler/lower/tiling.hpp"

namespace tensorc::compiler {

/// The fastest of those whose tiles fit on the stack.
std::optional<Tiling> cpu_tiling(const ir::tile::Kernel& kernel, const Target& target);

/// What all of a kernel's dots take for one point of the sweep, with the packing of their factors.
double cpu_seconds_per_point(const ir::tile::Kernel& kernel, const Tiling& tiling, const Target& target);

inline bool has_few_rows(const Tiling& tiling) { return tiling.layout.across.span(ir::tile::Digit::Source::lane) > 1; }

/// Whether an earlier kernel should write a dense copy of a dot's right factor.
bool needs_packing(const ir::tile::Dot& dot, const Tiling& tiling, const ir::tile::Extents& extents,
                   const StridesOf& strides_of);

}  // namespace tensorc::compiler
