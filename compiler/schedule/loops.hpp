#pragma once

// Zones become loop bounds. For where(j <= i, A[i, j], 0), in vectors of 8 along j:
//
//     for t = 0; t < steps; t = next:
//       if   8t + 7 <= i:  for u in t .. (i + 1) // 8:  copy, with no mask
//       elif 8t > i:       for u in t .. steps:         store zeros, and load nothing
//       else:              the one vector on the edge, with masks

#include <functional>
#include <span>

#include "compiler/schedule/tile.hpp"

namespace tensorc::compiler {

struct Counter {
  ir::Index variable;  ///< Never negative.
  Ref begin;
  Ref end;
};

/// An expression that is wanted at the points of a box where `active` holds.
struct Work {
  Sizes extents;
  ir::Scalar value;
  ir::Scalar active;
};

/// Emits the code for one tile. Its points have no limits left, and `value` and `active` are as simple as they can be
/// at this place.
using TileEmitter = std::function<void(Tile& tile, const ir::Scalar& value, const ir::Scalar& active)>;

/// Loops over `counters`, outermost first, and covers `work` with `tile`. Steps with nothing active are left out, and
/// tiles that lie in one piece of the expression get code without masks, as far as `splitting` allows. `emit_edge`, if
/// given, stands in for the masked code of all other tiles.
void emit_loops(ir::loop::Builder& builder, Indexer& indexer, std::span<const Counter> counters, const Tile& tile,
                const Work& work, Splitting splitting, const TileEmitter& emit,
                const std::function<void()>& emit_edge = {});

}  // namespace tensorc::compiler
