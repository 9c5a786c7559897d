// How a CPU reads the factors of a dot.
#pragma once

#include <functional>

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

/// A word is what one lane takes of a factor at a time: a pair of bf16 where the processor multiplies those, or else
/// one element of the dot's own type.
struct Word {
  DType element;
  int terms = 1;

  /// As a lane holds it.
  DType type() const { return terms == 2 ? DType::u32 : element; }
  /// The words that hold so many terms.
  int covering(std::int64_t count) const { return static_cast<int>(ir::ceil_div(count, terms)); }
  /// A vector of words, from the vector of each of their terms.
  Ref joined(const std::function<Ref(int term)>& vector_of) const;
};

Word word_of(const ir::tile::Dot& dot, const Tiling& tiling);

/// The variable that a dot sums over, and the one that runs across its result.
inline int summed_by(const ir::tile::Dot& dot) { return dot.sums_columns() ? ir::tile::column : ir::tile::inner; }
inline int kept_by(const ir::tile::Dot& dot) { return dot.sums_columns() ? ir::tile::inner : ir::tile::column; }

using StridesOf = std::function<Sizes(const ir::Definition&)>;

/// Whether a factor reads a matrix over `variable` and `other` that is contiguous along the first.
bool lies_along(const ir::Scalar& factor, int variable, int other, const StridesOf& strides_of);

StridesOf strides_in(const TileBlock& block);

/// Whether many rows can read the words of a dot's right factor one by one where they lie.
bool is_in_words(const ir::tile::Dot& dot, Word word, const StridesOf& strides_of);

/// If they cannot, and the dot sums the columns, how much of each line a block copies at a time.
int staged_width(const Tiling& tiling);

/// That a dot has this value of `inner`. None if it must.
Ref has_inner(TileBlock& block, const ir::tile::Dot& dot, const ir::Index& inner);

/// The elements of a factor at a point that has lanes; zero where `mask` does not hold.
Ref load_factor(TileBlock& block, const ir::Scalar& factor, Word word, std::vector<ir::Index> point, Ref mask);

/// Likewise for a dot's right factor, which is fetched well before it is needed.
Ref load_right(TileBlock& block, const ir::tile::Dot& dot, Word word, std::vector<ir::Index> point, Ref mask);

/// In bytes, from an element of a right factor to the same one of a later column. Hardware alone does not keep memory
/// busy, since it sees only short runs, between which the dots compute.
int prefetch_distance(std::int64_t bytes_per_column);

}  // namespace tensorc::compiler
