#pragma once

// A product over its wedges, as plain products of packed operands. If all is antisymmetric in its pairs,
//
//     R[a, b, i, j] = sum[c, d](V[a, b, c, d] * T[c, d, i, j])
//
// is read from P[ab, ij] = sum[cd](V[ab, cd] * T[cd, ij]), where each pair is one index that counts a triangle.
//
// A wedge may also span the rows and the columns, as a >= b >= c does in sum[s]((X[s, a] * X[s, b]) * X[s, c]). It is
// then cut into **slabs** along b, and each is one product: of its pairs (a, b) with all c below its end, or of its
// pairs (b, c) with all a from its start, whichever has fewer terms.

#include <optional>
#include <vector>

#include "compiler/analyze/product.hpp"
#include "compiler/symmetry/wedge.hpp"

namespace tensorc::compiler {

struct Packing {
  /// Those of the result. Each is among the batch, the rows or the columns, but for the first if there are slabs.
  std::vector<Wedge> results;
  std::vector<Wedge> terms;
  int slabs = 0;
  std::vector<int> last_axes{};  ///< Those that the packed result should have after the others.
};

/// A wedge that is cut into slabs lists the side that has more of its axes first. Fails where a mask spans the factors
/// and a packed axis, or an axis is too long.
std::optional<Replacement> packed(const Product& product, const Packing& packing);

}  // namespace tensorc::compiler
