// Linear masks, and what they leave of a tile.
#pragma once

#include <span>
#include <vector>

#include "compiler/schedule/indexer.hpp"
#include "ir/tile/kernel.hpp"

namespace tensorc::compiler {

/// A dot's factor, taken apart into its masks of zeros and the rest.
struct MaskedOperand {
  explicit MaskedOperand(const ir::Scalar& factor);

  /// Whether the bounds are all its masks.
  bool is_bounded() const { return bounds.size() == masks.size(); }

  std::vector<ir::Scalar> masks;  ///< The factor is 0 unless all of them hold.
  std::vector<ir::Index>
      bounds;        ///< Those that are linear in the row, the column and the inner variable, as `bound >= 0`.
  ir::Scalar value;  ///< What it is where they do, before any widening.
};

/// Some values of one of the tile IR's variables.
struct Stretch {
  ir::Index first;
  std::int64_t count;
};

/// The least or the greatest value that a bound takes over a box, which has a span for each variable.
ir::Index extreme_over(const ir::Index& bound, std::span<const Stretch> box, bool greatest);

/// Tiles along a variable, from `begin` up to `end`.
struct TileRange {
  Ref begin;
  Ref end;

  /// Leaves those in which `reach + slope * variable >= 0` holds somewhere. There are `count` in all, of `side` values.
  void narrow(Indexer& indexer, std::int64_t slope, const ir::Index& reach, std::int64_t side, const Size& count);
};

}  // namespace tensorc::compiler
