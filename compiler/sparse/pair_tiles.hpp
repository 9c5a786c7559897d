#pragma once

#include <array>
#include <span>
#include <string>

#include "compiler/sparse/stores.hpp"

namespace tensorc::compiler::sparse {

/// Adds the phases that compute a list on a GPU, where `stores` are a, b and c. A block of threads sums one tile of a
/// result over all its pairs, in registers. There is a kernel, and at most one launch, for each size of tile.
void add_pair_kernels(Draft& draft, const PairList& list, const std::array<Store, 3>& stores, const std::string& name);

/// A library step with the work and the traffic of some of a list's sums.
Step describe_sums(const PairList& list, std::span<const PairList::Sum> sums, const std::array<Store, 3>& stores);

}  // namespace tensorc::compiler::sparse
