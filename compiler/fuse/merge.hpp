// A sweep with few rows is shared out along its columns. Each part stores what it has carried, and ordinary definitions
// merge the parts in a fixed order, by the rule that moves a sum from one step to the next:
//
//     mark = max[p](marks[p]);  total = sum[p](totals[p] * exp(marks[p] - mark))
#pragma once

#include <variant>

#include "ir/tensor/combiner.hpp"
#include "ir/tile/kernel.hpp"

namespace tensorc::compiler {

/// A sum that is kept relative to exp(rate * mark).
struct RelativeSum {
  ir::tile::Tile mark;
  double rate;
};

/// One of the tiles that are the components of a tuple.
struct TupleComponent {
  ir::Combiner combiner;
  std::vector<ir::tile::Tile> tiles;
};

/// For each tile that a sweep carries to its end, how its values from two runs of columns make one.
using MergeRules = ir::NodeMap<ir::tile::Tile, std::variant<ir::Op, RelativeSum, TupleComponent>>;

/// exp(rate * (exponent - base))
ir::Scalar decayed(const ir::Scalar& exponent, const ir::Scalar& base, double rate);

/// The value of each tensor, over its own axes.
using MergedValues = ir::NodeMap<ir::Definition, ir::Scalar>;

/// Makes a kernel with parts store what it carries, and returns the values of what it stored after its sweep. What it
/// stores instead are new inputs, whose positions count on from `next_position`.
MergedValues store_parts(ir::tile::Kernel& kernel, const MergeRules& rules, int& next_position);

}  // namespace tensorc::compiler
