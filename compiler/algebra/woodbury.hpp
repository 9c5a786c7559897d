#pragma once

#include "compiler/algebra/identities.hpp"

namespace tensorc::compiler::algebra {

/// Woodbury's identity and the determinant lemma, for a diagonal or a narrow band D plus a matrix of low rank:
///
///     inv(D + U @ V) = inv(D) - inv(D) @ U @ inv(I + V @ inv(D) @ U) @ V @ inv(D)
///
/// The two terms cancel where D is tiny, so it is only ever taken on trial. Each solve is refined once, and its
/// residual must be as small as rounding would leave that of the written form. For a determinant or the inverse
/// itself, a solve for a fixed vector must pass that test with no refinement.
std::optional<Inverse> by_woodbury(const Subject& a, Context& context);

}  // namespace tensorc::compiler::algebra
