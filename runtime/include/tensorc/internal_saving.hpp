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

/// The same choice for derivatives that someone else has taken. `forward`, `backward` and `late` are as in
/// `compiler::Passes`. It gives the positions of the `candidates` to save, and of those to compute again.
using Positions = std::vector<std::size_t>;
TENSORC_API std::pair<Positions, Positions> choose_saved(const std::vector<Expr>& forward,
                                                         const std::vector<Expr>& backward,
                                                         const std::vector<Expr>& late,
                                                         const std::vector<Expr>& candidates, std::string_view device);

}  // namespace tensorc::internal
