// Tile kernels on a CPU: a block is one thread, whose tiles lie on its stack.

#include <algorithm>

#include "compiler/lower/cpu/dots.hpp"
#include "compiler/lower/cpu/tiling.hpp"
#include "compiler/lower/packing.hpp"

namespace tensorc::compiler {
namespace {

using ir::tile::Dot;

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
    const StridesOf strides_of = [&](const ir::Definition& tensor) { return layouts.of(tensor).strides(); };
    if (needs_packing(dot, tiling, extents, strides_of)) {
      const Word word = word_of(dot, tiling);
      dot.right = packed_factor(unwidened(dot.right), ir::tile::column, dot.width(), word.element, 1, extents);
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
