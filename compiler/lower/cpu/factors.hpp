// How a CPU reads the factors of a dot.
#pragma once

#include <functional>

#include "compiler/lower/tiling.hpp"

namespace tensorc::compiler {

/// A word is what one lane takes of a factor at a time: a pair of bf16 where the processor multiplies those, or else
/// one element of the dot's own type.
struct Word {
  DType element;
  int terms = 1;

  /// As a lane holds it.
  DType type() const { return terms == 2 ? DType::u32 : element; }
};

Word word_of(const ir::tile::Dot& dot, const Tiling& tiling);

/// The variable that a dot sums over, and the one that runs across its result.
inline int summed_by(const ir::tile::Dot& dot) { return dot.sums_columns() ? ir::tile::column : ir::tile::inner; }
inline int kept_by(const ir::tile::Dot& dot) { return dot.sums_columns() ? ir::tile::inner : ir::tile::column; }

using StridesOf = std::function<Strides(const ir::Definition&)>;

/// Whether a factor reads a matrix over `variable` and `other` that is contiguous along the first.
bool lies_along(const ir::Scalar& factor, int variable, int other, const StridesOf& strides_of);

}  // namespace tensorc::compiler
