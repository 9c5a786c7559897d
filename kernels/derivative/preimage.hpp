#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/index.hpp"
#include "tensorc/descriptor.hpp"

namespace tensorc::kernels::derivative {

/// The points of a domain at which some subscripts lead to a given element. Its variables are that element's axes, and
/// then the free ones. For `x[2 * i + k]` with k < 3, and the element `x[a]`:
///
///     k is free,    i = (a - k) // 2,    where (a - k) % 2 == 0 and i is within its extent
struct Preimage {
  Sizes free;                    ///< The extents of the free variables. No two of their values give the same point.
  std::vector<ir::Index> point;  ///< The domain's variables.
  std::vector<ir::Index> constraints;  ///< There is such a point where all of these are >= 0.
};

/// An axis that has no subscript says nothing about the point. The domain must not be empty. Where one of two variables
/// of about one extent has to stay free, it is one of the bits of `preferred`.
Preimage preimage_of(const Sizes& domain, std::span<const std::optional<ir::Index>> subscripts, const Sizes& shape,
                     std::uint64_t preferred);

}  // namespace tensorc::kernels::derivative
