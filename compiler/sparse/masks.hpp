#pragma once

#include <span>

#include "compiler/sparse/plan.hpp"

namespace tensorc::compiler::sparse {

/// Planning by blocks takes an absent block to absorb what it is multiplied or divided by. It may not where the program
/// alone shows the NaN, as in `S / S` or `S * inf`. This spells those NaNs out.
///
///     s[i, j] / r[i, j]  ->  where((s[i, j] == 0) & ((r[i, j] == 0) | isnan(r[i, j])), nan, s[i, j] / r[i, j])
ir::Program keep_nans(const ir::Program& program, std::span<const Format> inputs);

}  // namespace tensorc::compiler::sparse
