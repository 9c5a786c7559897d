#pragma once

#include <span>

#include "compiler/sparse/plan.hpp"

namespace tensorc::compiler::sparse {

/// Planning by blocks takes any structural zero for one that absorbs what it is multiplied or divided by. In
/// elementwise arithmetic only an absent block may, and not even that where the program alone shows the NaN, as in
/// `S / S` or `S * inf`. This spells the other NaNs out.
///
///     x[i, j] * m[i, j]  ->  where((m[i, j] == 0) & isnan(x[i, j] - x[i, j]), nan, x[i, j] * m[i, j])
ir::Program keep_nans(const ir::Program& program, std::span<const Format> inputs);

}  // namespace tensorc::compiler::sparse
