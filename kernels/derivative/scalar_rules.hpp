#pragma once

// Reverse-mode differentiation of one scalar expression. The adjoint of a complex number is PyTorch's: the derivative
// by its real part, plus i times that by its imaginary part.

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "kernels/derivative/guard.hpp"

namespace tensorc::kernels::derivative {

/// A node, and the derivative of the result by it.
struct NodeAdjoint {
  Scalar node;
  Guarded adjoint;
};

struct ScalarProblem {
  std::vector<NodeAdjoint> roots;
  Sizes domain;
  /// The nodes whose adjoints are wanted. Nothing below them is looked at.
  std::function<bool(const Scalar&)> is_leaf;
  /// Where the first root's value can be read, if it need not be computed again.
  std::optional<Scalar> stored{};
};

/// The adjoints of the leaves that the roots depend on.
std::vector<NodeAdjoint> pull_back(const ScalarProblem& problem);

}  // namespace tensorc::kernels::derivative
