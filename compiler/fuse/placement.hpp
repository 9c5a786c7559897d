// Which axes of a tensor are the batch, the rows and the columns of a tile kernel. The rows may be any of those on
// which no dot's right factor depends, and so may be part of an axis: under K[b, h // 4, j, l] they include h % 4.
#pragma once

#include <vector>

#include "ir/tile/kernel.hpp"

namespace tensorc::compiler {

struct Placement {
  ir::tile::Extents extents;
  ir::Scalar read;  ///< The load that reaches each element once.
};

/// The longest inner variable whose sums may each be a fold, if no dot can take them.
inline constexpr std::int64_t most_components = 32;

/// Placements of the same computation, between which only cost can choose. The plainest comes first.
using Alternatives = std::vector<Placement>;

/// For a reduction along the columns, whose term does without all matrices but those that are `kept`. Those with an
/// inner variable come before those without, and then those with the most rows.
std::vector<Alternatives> placements_of_reduction(const ir::Definition& reduction,
                                                  const ir::NodeSet<ir::Definition>& kept);

/// For a product, or a map of one that is not `kept`, as a matrix of rows and columns.
Alternatives placements_of_matrix(const ir::Definition& matrix, const ir::NodeSet<ir::Definition>& kept);

/// The same for the terms of a sum, whose own variables come last in the batch. The load is then of the terms, as a
/// tensor with an axis for each variable.
Alternatives placements_of_terms(const ir::Definition& sum, const ir::NodeSet<ir::Definition>& kept);

}  // namespace tensorc::compiler
