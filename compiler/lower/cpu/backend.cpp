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

  // Lanes along the rows would have to turn over a matrix that lies along the columns.
  ir::Scalar packed_value(const ir::Scalar& value, const Tiling& tiling, const ir::tile::Extents& extents,
                          const Layouts& layouts) const override {
    const bool is_turned = !has_few_rows(tiling) && value.op() == ir::Op::load && value.uses(ir::tile::row) &&
                           value.uses(ir::tile::column) && layouts.offset_of(value).coefficient(ir::tile::row) != 1;
    const bool is_gathered = is_turned && !layouts.offset_of(value).is_linear_in(ir::tile::column);
    if (const auto packed = is_gathered ? packed_across_rows(value, extents) : std::nullopt) return *packed;
    constexpr double most_operations = 16;
    if (!(is_turned || operations_of(value) > most_operations) || !is_worth_a_copy(value, tiling, extents))
      return value;
    return packed_along(value, value.uses(ir::tile::row) ? ir::tile::row : ir::tile::column, 1, extents);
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
