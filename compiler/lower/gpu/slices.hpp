#pragma once

#include <utility>

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

/// The slices of a sum over `inner` that the masks of its factors leave for a step, by their numbers.
struct Slices {
  Slices(TileBlock& block, const ir::tile::Dot& dot, const SweepStep& step);

  /// Where one of them starts.
  ir::Index first_term(TileBlock& block, Ref slice) const {
    return block.indexer.variable_for(slice, {0, upper_bound(count) - 1}) * block.tiling().depth;
  }

  Size count;
  Ref begin;  ///< The block has those from here up to `end`, and at least one.
  Ref end;
};

/// Sets a dot's tile to zero, in variables that a loop can carry.
void start_sums(TileBlock& block, const ir::tile::Dot& dot);

/// Whether two dots can take their slices in one loop.
bool share_slices(const ir::tile::Dot& a, const ir::tile::Dot& b);

}  // namespace tensorc::compiler
