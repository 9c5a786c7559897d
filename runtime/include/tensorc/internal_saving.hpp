#pragma once

// Not for users: how the bindings train in two calls, of which the first saves tensors for the second.

#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorc/expr.hpp"

namespace tensorc::internal {

/// What the call that computes `ys` should save for one that computes their `vjp` by `xs`, on a device such as "cpu"
/// or "cuda:0". The choice and its order follow from the structure of the trace alone.
TENSORC_API std::vector<Expr> residuals(const std::vector<Expr>& ys, const std::vector<Expr>& xs,
                                        std::string_view device);

/// `tensors`, with the second of each pair read in place of the first.
TENSORC_API std::vector<Expr> replaced(const std::vector<Expr>& tensors,
                                       const std::vector<std::pair<Expr, Expr>>& replacements);

/// An input of no program, which is equal to no other tensor.
TENSORC_API Expr placeholder(DType dtype, const Shape& shape);

/// As `compiler::Passes`.
struct JointProgram {
  std::vector<Expr> forward;
  std::vector<Expr> kept;
  std::vector<Expr> backward;
  std::vector<Expr> late;
};

using Positions = std::vector<std::size_t>;

/// The choice for derivatives that someone else has taken: which `candidates` to save, and which to compute again.
TENSORC_API std::pair<Positions, Positions> choose_saved(const JointProgram& joint, const std::vector<Expr>& candidates,
                                                         std::string_view device);

}  // namespace tensorc::internal
