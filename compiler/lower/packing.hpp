// Copies of a dot's factors, in a form that it can read at full speed. Earlier kernels write them.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/lower/tiling.hpp"

namespace tensorc::compiler {

/// The items of a batch that differ in some value, as axis 0 of a new tensor.
struct DistinctItems {
  Size count;
  ir::Index subscript;  ///< Of an item.
  ir::Index item;       ///< One that has that subscript.
};

/// Finds a value that is the same for runs of items, like a key for a group of heads, or that repeats, like a bias.
DistinctItems distinct_items(const ir::Scalar& value, const ir::tile::Extents& extents);

/// The load of a dense tensor that holds a factor of this `width` as `dtype`. It has a line for each value of
/// `variable`, which is the row or the column, and zeros fill each line up to a multiple of `grain`.
ir::Scalar packed_factor(const ir::Scalar& factor, int variable, std::int64_t width, DType dtype, int grain,
                         const ir::tile::Extents& extents);

/// The same for a value of the row, of the column or of both, with its lines along `variable`.
ir::Scalar packed_along(const ir::Scalar& value, int variable, int grain, const ir::tile::Extents& extents);

/// A load whose few elements in each row are read again and again, from a copy that has the rows side by side.
std::optional<ir::Scalar> packed_across_rows(const ir::Scalar& load, const ir::tile::Extents& extents);

/// Whether enough blocks read each element of such a value.
bool is_worth_a_copy(const ir::Scalar& value, const Tiling& tiling, const ir::tile::Extents& extents);

/// What a factor was before it was widened from f16 or bf16, which loses nothing.
ir::Scalar unwidened(const ir::Scalar& factor);

}  // namespace tensorc::compiler
