// Products of f32 on the tensor cores. A factor is exactly the sum of three pieces of bf16, and six of the nine
// products of pieces give all that f32 could hold:
//
//     a b = a0 b0 + (a0 b1 + a1 b0) + (a0 b2 + a1 b1 + a2 b0) + less than 2^-24 a b
//
// Tensor cores cut their sums off instead of rounding them. So the leading products of each slice are summed apart, and
// so are the others, and both are added to the total in the ordinary way. Factors are scaled by 2^16, which lets the
// pieces hold a subnormal whole. An inf, a NaN or an overflow leaves a sum that is not finite, and each such sum is
// computed again in plain f32.
#pragma once

#include <vector>

#include "compiler/cost/layouts.hpp"
#include "compiler/lower/gpu/slices.hpp"

namespace tensorc::compiler {

/// The dot with its `pieces`, which earlier kernels have to write.
ir::tile::Dot with_pieces(ir::tile::Dot dot, const ir::tile::Extents& extents, const Layouts& layouts);

/// The dots of its pieces, from the smallest to the leading one.
std::vector<ir::tile::Dot> dots_of_pieces(const ir::tile::Dot& dot);

/// Turns the total of those, in the dot's tile, into its value.
void finish_pieces(TileBlock& block, const ir::tile::Dot& dot, const SweepStep& step, const Slices& slices);

}  // namespace tensorc::compiler
