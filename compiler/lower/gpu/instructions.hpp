// `dot` has one lowering for each instruction.
#pragma once

#include <optional>

#include "compiler/lower/gpu/shared_matrix.hpp"

namespace tensorc::compiler {

/// A dot on the terms that are at hand.
struct StagedDot {
  const ir::tile::Dot& dot;
  std::optional<SharedFactor> left;  ///< Unless the block holds it as a tile.
  SharedFactor right;
  int terms;
  bool adds;  ///< To what its tile holds.
  /// Hears what share of the terms is done, so that the next copies can start while the arithmetic is under way.
  std::function<void(double share)> progress;

  /// Where the right factor has a term for a place across the tile.
  MatrixPoint in_right(const ir::Index& place, const ir::Index& term) const {
    return dot.sums_columns() ? MatrixPoint{term, place} : MatrixPoint{place, term};
  }
  /// Whether the lines of the right factor run along the sum.
  bool right_runs_along_sum() const { return right.matrix.runs_along_inner() != dot.sums_columns(); }
};

/// Each thread multiplies each element of the right factor into all of its rows.
void lower_by_fma(TileBlock& block, const StagedDot& staged);

void lower_by_mma(TileBlock& block, const StagedDot& staged);

/// What the two kinds of tensor cores share. This scales the sums of a dot that has a scale.
void rescale(TileBlock& block, const ir::tile::Dot& dot);
/// A subgroup's four words of a left factor of f16 or bf16, for two eights of its rows and of the terms.
Ref left_fragment(TileBlock& block, const SharedFactor& factor, int row, int term);
/// The word that holds a thread's two elements of the left tile in a slot, rounded to f16 or bf16.
Ref left_pair(TileBlock& block, const ir::tile::Dot& dot, const TileSlot& slot);

/// sum + a * b, where `mul_add` does that for real numbers.
inline Element product_added(const Element& a, const Element& b, const Element& sum,
                             const std::function<Ref(Ref, Ref, Ref)>& mul_add) {
  const Ref real = mul_add(a.real, b.real, sum.real);
  if (!a.imag) return {real};
  return {mul_add(a.imag, -b.imag, real), mul_add(a.imag, b.real, mul_add(a.real, b.imag, sum.imag))};
}

}  // namespace tensorc::compiler
