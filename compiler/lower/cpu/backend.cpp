// Tile kernels on a CPU: rows lie along the lanes of a few vectors, and tiles on the stack.

#include <cmath>

#include "compiler/lower/cpu/dots.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::tile::Digit;
using ir::tile::Dot;

class CpuTileBackend final : public TileBackend {
 public:
  std::optional<Tiling> choose_tiling(const ir::tile::Kernel& kernel, const Target& target) const override {
    const Footprint held(kernel);
    const int lanes = target.vector_bytes / held.element_bytes();
    // Six sums for each vector of rows leave a register for the vector itself, and one or two over.
    const int vectors = covering(kernel.extents.rows, lanes, target.vector_registers / 8);
    const int columns = 16 * covering(kernel.extents.columns, 16, 4);
    const std::int64_t for_each_row = held.factors + held.sums + std::ssize(kernel.sweep) * columns;
    if (for_each_row * vectors * target.vector_bytes > target.local_bytes) return std::nullopt;
    return Tiling{Tiling::Instruction::vector_fma,
                  {.rows = {{{Digit::Source::own, vectors}, {Digit::Source::lane, lanes}}},
                   .across = {{{Digit::Source::own, 1}}}},
                  columns};
  }

  double seconds_per_term(const ir::tile::Kernel& kernel, const Tiling& tiling, const CostModel& cost) const override {
    constexpr std::int64_t side = 4096;
    const Footprint held(kernel);
    const TileRates& rates = cost.target().rates.tiles;
    const bool is_cached = held.factors * tiling.rows() * held.element_bytes() <= rates.cached_bytes;
    return cost.gemm({side, side, side}, held.computed) / std::pow(side, 3) * (is_cached ? 1 : rates.uncached_time);
  }

  Dot with_packed_factors(Dot dot, const Tiling& /*tiling*/, const ir::tile::Extents& extents,
                          const Layouts& layouts) const override {
    if (!is_readable(dot, layouts))
      dot.right = packed_factor(dot.right, ir::tile::column, dot.width(), dot.tile.dtype(), 1, extents);
    return dot;
  }

  std::unique_ptr<Dots> dots_for(TileBlock& block) const override { return vector_dots(block); }

 private:
  static bool is_readable(const Dot& dot, const Layouts& layouts) {
    if (dot.right.op() != ir::Op::load || dot.right.dtype() != dot.tile.dtype()) return false;
    const ir::Index offset = layouts.offset_of(dot.right);
    if (offset.coefficient(ir::tile::inner) != 1 || !offset.is_linear_in(ir::tile::inner)) return false;
    // Rows that are far apart by a power of two fall into the same few sets of the caches.
    const std::int64_t pitch = offset.coefficient(ir::tile::column);
    return pitch == dot.width() || pitch * size_of(dot.right.dtype()) % 2048 != 0;
  }
};

}  // namespace

const TileBackend& cpu_backend() {
  static const CpuTileBackend backend;
  return backend;
}

}  // namespace tensorc::compiler
