#pragma once

#include "compiler/fuse/regions.hpp"

namespace tensorc::compiler {

/// Gives a product's factor a definition of its own, if the tile kernel of an earlier product then stores it. That
/// spares the copy that the library would need.
///
///     H = X @ U;  Y[i, j] = sum[k](tanh(H[i, k]) * D[k, j])  ->  H = X @ U;  T = tanh(H);  Y = T @ D
ir::Program outline_factors(const ir::Program& program, RegionFinder& finder);

}  // namespace tensorc::compiler
