#pragma once

#include "compiler/sparse/formula.hpp"
#include "compiler/sparse/graph.hpp"

namespace tensorc::compiler::sparse {

/// If a vertex is a sum of products of matrices, adds the phases that compute its `formula` as a list of pairs.
///
/// A factor that is not a matrix in memory, being masked, scaled, scattered or of several axes, is first copied to
/// one; so is the result afterwards.
bool add_product(Draft& draft, const Vertex& vertex, const Formula& formula);

}  // namespace tensorc::compiler::sparse
