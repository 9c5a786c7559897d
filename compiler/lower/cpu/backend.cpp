// Tile kernels on a CPU: a block is one thread, whose tiles lie on its stack.

#include <array>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/lower/cpu/dots.hpp"
#include "compiler/lower/cpu/tiling.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Scalar;
using ir::tile::Dot;

/// The load of a tensor that holds a right factor as bf16, turned over in panels of `side` columns, so that neighbours
/// along the columns form words. Zeros fill the last panel.
Scalar packed_in_panels(const Dot& dot, int side, const ir::tile::Extents& extents) {
  const DistinctItems items = distinct_items(dot.right, extents);
  const Shape shape{items.count, ir::ceil_div(extents.columns, side), dot.width(), side};
  const std::vector<Index> axes = ir::axes_of(shape);
  const Index column = axes[1] * side + axes[3];
  const Scalar value = ir::substitute(unwidened(dot.right), std::array{items.item, Index(), column, axes[2]});
  const Scalar body = masked(ir::at_most(column, extents.columns - 1), ir::cast(value, DType::bf16));
  return ir::load(simplify(ir::Definition::map("packed", shape, body)),
                  {items.subscript, floor_div(extents.column(), side), Index::axis(ir::tile::inner, dot.width()),
                   floor_mod(extents.column(), side)});
}

class CpuTileBackend final : public TileBackend {
 public:
  std::optional<Tiling> choose_tiling(const ir::tile::Kernel& kernel, const Target& target) const override {
    return cpu_tiling(kernel, target);
  }

  double seconds_per_term(const ir::tile::Kernel& kernel, const Tiling& tiling, const CostModel& cost) const override {
    const Footprint held(kernel);
    return cpu_seconds_per_point(kernel, tiling, cost.target()) /
           static_cast<double>(std::max<std::int64_t>(held.factors + held.sums, 1));
  }

  Dot with_packed_factors(Dot dot, const Tiling& tiling, const ir::tile::Extents& extents,
                          const Layouts& layouts) const override {
    const Word word = word_of(dot, tiling);
    if (reads_in_place(dot, tiling, [&](const ir::Definition& tensor) { return layouts.of(tensor).strides(); })) {
      dot.right = unwidened(dot.right);
    } else if (word.terms == 2 && dot.sums_columns() && !has_few_rows(tiling)) {
      dot.right = packed_in_panels(dot, tiling.columns, extents);
    } else {
      dot.right = packed_factor(unwidened(dot.right), ir::tile::column, dot.width(), word.element, word.terms, extents);
    }
    return dot;
  }

  std::unique_ptr<Dots> dots_for(TileBlock& block) const override {
    return has_few_rows(block.tiling()) ? few_row_dots(block) : many_row_dots(block);
  }
};

}  // namespace

const TileBackend& cpu_backend() {
  static const CpuTileBackend backend;
  return backend;
}

}  // namespace tensorc::compiler
