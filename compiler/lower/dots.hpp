// `dot` has one lowering for each instruction.
#pragma once

#include <optional>

#include "compiler/lower/staging.hpp"

namespace tensorc::compiler {

/// Keeps sums in registers, and multiplies each element of the matrix into all of a thread's rows. The matrix is read
/// where it lies, unless it is staged.
void lower_by_fma(TileBlock& block, const std::optional<Staging>& staging, const ir::tile::Dot& dot,
                  const SweepStep& step);

void lower_by_mma(TileBlock& block, const Staging& staging, const ir::tile::Dot& dot);

}  // namespace tensorc::compiler
