#pragma once

// For each kind of definition, the adjoint of its body at every point of its domain.

#include <optional>
#include <vector>

#include "kernels/derivative/accumulate.hpp"
#include "kernels/derivative/scalar_rules.hpp"

namespace tensorc::kernels::derivative {

struct BodyAdjoints {
  Guard guard;  ///< Over the domain. Where it does not hold, all of the adjoints are 0.
  /// The body, or the components of its tuple, each with its adjoint.
  std::vector<std::pair<Scalar, Scalar>> parts;
};

BodyAdjoints body_adjoints(const Definition& tensor, const Cotangent& cotangent);

/// For what has no rule of its own: a map with the same values, which reads a tensor that has one.
std::optional<Definition> restated(const Definition& tensor);

}  // namespace tensorc::kernels::derivative
