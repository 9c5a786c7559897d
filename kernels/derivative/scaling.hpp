#pragma once

// To scale a row of `P` scales the same row of `O = P @ V`. So the derivative by the row's divisor, a sum of `P` times
// its cotangent, is also the sum of `O` times its own:
//
//     sum[k](P[j, k] * dP[j, k]) == sum[l](O[j, l] * dO[j, l])
//
// The backward pass of a normalised sum then need not go over `P` once more.

#include <optional>

#include "kernels/derivative/accumulate.hpp"

namespace tensorc::kernels::derivative {

/// A place from which a tensor gets a cotangent.
struct Use {
  Definition reader;
  Cotangent cotangent;  ///< The reader's.
  Scalar node;          ///< In the reader's body.
  Scalar read;          ///< The same node, or the load that stands for it.
};

/// For each tensor that has a cotangent, the use that all of it comes from, if there is just one.
using SoleUses = ir::NodeMap<Definition, std::optional<Use>>;

/// The same as `direct`, which is the cotangent from `use`, if that is of a divisor and a smaller tensor can give it.
/// That of a reciprocal serves only to be passed on.
std::optional<Cotangent> through_later_tensor(const Use& use, const Cotangent& direct, const SoleUses& uses);

}  // namespace tensorc::kernels::derivative
