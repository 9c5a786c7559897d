#pragma once

// The distributive law, both ways. These only propose; the cost model decides.

#include <functional>
#include <optional>

#include "compiler/analyze/contraction.hpp"

namespace tensorc::compiler {

/// Whether a definition may be taken apart, because nothing else needs it.
using IsFree = std::function<bool(const ir::Definition&)>;

/// (A - B) @ x  ->  A @ x - B @ x, for a factor that is a sum with a product among its terms.
///
/// If the program `has_blocks`, it also takes out a term that is broadcast, which would fill them all.
std::optional<ir::Definition> push_factors_in(const ir::Definition& sum, const IsFree& is_free, bool has_blocks);

/// A @ B + A @ C  ->  A @ (B + C), for the first two terms of a map that share a factor.
std::optional<ir::Definition> pull_factor_out(const ir::Definition& map, const IsFree& is_free);

}  // namespace tensorc::compiler
