#include "compiler/lower/gpu/pieces.hpp"

#include <array>
#include <limits>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/lower/gpu/tiling.hpp"
#include "compiler/lower/packing.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Op;
using ir::Scalar;

constexpr double piece_scale = 0x1p16;
/// So that no slice of a line shares a sector of the cache with the next.
constexpr int line_grain = 32;

/// Piece n of a value, where n may vary.
Scalar piece_of(const Scalar& value, const Index& n) {
  const auto rest_of = [](const Scalar& whole) {
    return ir::binary(Op::sub, whole, ir::cast(ir::cast(whole, DType::bf16), DType::f32));
  };
  const Scalar first = ir::binary(Op::mul, value, ir::constant(piece_scale, DType::f32));
  const Scalar second = rest_of(first);
  return ir::cast(ir::select(ir::at_most(n, 0), first, ir::select(ir::at_most(n, 1), second, rest_of(second))),
                  DType::bf16);
}

/// One tensor has all pieces. It keeps the factor's orientation, and the pieces of a line lie side by side.
void add_pieces(std::vector<Scalar>& pieces, const Scalar& factor, int variable, std::int64_t width,
                const ir::tile::Extents& extents, const Layouts& layouts) {
  const Sizes domain = extents.domain(width);
  const bool is_transposed = layouts.lies_along(factor, domain, variable);
  const auto [line, along] =
      is_transposed ? std::pair(ir::tile::inner, variable) : std::pair(variable, ir::tile::inner);
  const DistinctItems items = distinct_items(factor, extents);
  const Sizes shape{items.count, domain[line], pieces_of_f32, ir::round_up(domain[along], line_grain)};
  const std::vector<Index> axes = ir::axes_of(shape);
  std::array<Index, 4> point{items.item};
  point[line] = axes[1];
  point[along] = axes[3];
  const Scalar value = masked(ir::at_most(axes[3], domain[along] - 1), ir::substitute(factor, point));
  const ir::Definition packed = simplify(ir::Definition::map("pieces", shape, piece_of(value, axes[2])));
  for (int n = 0; n < pieces_of_f32; ++n)
    pieces.push_back(
        ir::load(packed, {items.subscript, Index::axis(line, domain[line]), n, Index::axis(along, domain[along])}));
}

/// Sums some slots of each row anew, in plain f32, and keeps the result where they were not finite.
void repair(TileBlock& block, const ir::tile::Dot& dot, const SweepStep& step, const Slices& slices, int first,
            int count, const std::function<Ref(Ref)>& is_finite) {
  ir::loop::Builder& builder = block.builder;
  const ir::tile::Layout& layout = block.tiling().layout;
  const int rows = block.own_rows();
  std::vector<ir::loop::VariableId> sums(static_cast<std::size_t>(rows) * count);
  for (ir::loop::VariableId& sum : sums)
    sum = builder.declare(builder.constant(0.0, DType::f32, block.lanes_in(dot.tile)));
  const Ref width = block.indexer.number(dot.width(), slices.end.element(), false);
  builder.loop(slices.begin * block.tiling().depth,
               apply(ir::loop::Opcode::min, slices.end * block.tiling().depth, width), [&](Ref term) {
                 const Index inner = block.indexer.variable_for(term, {0, dot.width() - 1});
                 // It can stop once all that needs repair is NaN.
                 Ref is_settled;
                 for (int n = 0; n < rows * count; ++n) {
                   const Index row = block.rows().first + layout.rows.coordinate(n % rows, block.thread(), 0);
                   const auto right = [&](int lane) {
                     const Index column =
                         step.first_column + layout.across.coordinate(first + n / rows, block.thread(), lane);
                     return block.load(dot.right, {block.item(), 0, column, inner}, block.has_column(column, step));
                   };
                   const Ref left = block.load(dot.left, {block.item(), row, 0, inner}, block.has_row(row));
                   const Ref sum = mul_add(left, concat(std::array{right(0), right(1)}), builder.read(sums[n]));
                   builder.assign(sums[n], sum);
                   is_settled = both(
                       is_settled, not_equal(sum, sum) | is_finite(block.read(dot.tile, {n % rows, first + n / rows})));
                 }
                 return select(any(~is_settled), term + 1, width);
               });
  for (int n = 0; n < rows * count; ++n) {
    const TileSlot slot{n % rows, first + n / rows};
    const Ref quick = block.read(dot.tile, slot);
    block.write(dot.tile, slot, select(is_finite(quick), quick, builder.read(sums[n])));
  }
}

}  // namespace

ir::tile::Dot with_pieces(ir::tile::Dot dot, const ir::tile::Extents& extents, const Layouts& layouts) {
  add_pieces(dot.pieces, dot.left, ir::tile::row, dot.width(), extents, layouts);
  add_pieces(dot.pieces, dot.right, ir::tile::column, dot.width(), extents, layouts);
  return dot;
}

std::vector<ir::tile::Dot> dots_of_pieces(const ir::tile::Dot& dot) {
  std::vector<ir::tile::Dot> dots;
  for (int order = pieces_of_f32; order-- > 0;) {
    for (int left = 0; left <= order; ++left)
      dots.push_back(
          {dot.tile, ir::cast(dot.pieces[left], DType::f32), dot.pieces[pieces_of_f32 + order - left], DType::bf16});
  }
  return dots;
}

void finish_pieces(TileBlock& block, const ir::tile::Dot& dot, const SweepStep& step, const Slices& slices) {
  const int rows = block.own_rows();
  const int across = block.own_across(dot.tile);
  const auto is_finite = [](Ref sum) {
    return apply(ir::loop::Opcode::abs, sum) < sum.like(std::numeric_limits<double>::infinity());
  };
  Ref are_finite;
  for (int n = 0; n < rows * across; ++n) {
    const TileSlot slot{n % rows, n / rows};
    const Ref total = block.read(dot.tile, slot);
    are_finite = both(are_finite, is_finite(total));
    block.write(dot.tile, slot, total * total.like(1 / (piece_scale * piece_scale)));
  }
  constexpr int slots_at_once = 8;
  block.builder.branch(any(~are_finite), [&] {
    for (int first = 0; first < across; first += slots_at_once)
      repair(block, dot, step, slices, first, std::min(slots_at_once, across - first), is_finite);
  });
}

}  // namespace tensorc::compiler
