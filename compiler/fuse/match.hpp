// Solves for the variables of one load, so that it reads the same element as another:
//
//     S[b, h // 4, h % 4, j]  as  S[item // 8, item % 8, row, column]
//  -> b = item // 8,  h = 4 * (item % 8) + row,  j = column
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/tile/kernel.hpp"

namespace tensorc::compiler {

/// Values for some of the variables.
using PartialPoint = std::vector<std::optional<ir::Index>>;

/// The values that make `patterns` equal to `subscripts`, for those of `variables` variables that they use. It inverts
/// what transpositions, flips and reshapes make.
std::optional<PartialPoint> match(std::span<const ir::Index> patterns, std::span<const ir::Index> subscripts,
                                  std::size_t variables);

/// If a load in a tile kernel reads each element of its tensor at just one point, that point in the tensor's axes. Its
/// column and inner variable count only if it uses them.
std::optional<std::vector<ir::Index>> point_of_element(const ir::Scalar& read, const ir::tile::Extents& extents);
/// The same for a result that is the same for each run of `summed_items`. The point is at the first of them.
std::optional<std::vector<ir::Index>> point_of_result(const ir::Scalar& read, const ir::tile::Extents& extents,
                                                      Size summed_items);

}  // namespace tensorc::compiler
