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

/// `ys` as both calls have to compute them, so that what the second makes again agrees with what the first has saved.
TENSORC_API std::vector<Expr> with_rounding_fixed(const std::vector<Expr>& ys);

/// `tensors`, with the second of each pair read in place of the first.
TENSORC_API std::vector<Expr> replaced(const std::vector<Expr>& tensors,
                                       const std::vector<std::pair<Expr, Expr>>& replacements);

/// Lets calls of the program that is being traced write over one of its inputs, which must overlap no other.
TENSORC_API void donate(const Expr& input);

/// An input of no program, which is equal to no other tensor.
TENSORC_API Expr placeholder(DType dtype, const Shape& shape);

/// As `compiler::Passes`.
struct JointProgram {
  std::vector<Expr> forward;
  std::vector<Expr> kept;
  std::vector<Expr> backward;
  std::vector<Expr> late;
  std::vector<Expr> decided{};
};

/// Positions among the candidates.
struct SavingChoice {
  std::vector<std::size_t> saved;
  std::vector<std::size_t> computed_again;
  std::vector<std::size_t> rounded;  ///< As by `with_rounding_fixed`.
};

/// The choice for derivatives that someone else has taken, in which only the `candidates` can be saved.
TENSORC_API SavingChoice choose_saved(const JointProgram& joint, const std::vector<Expr>& candidates,
                                      std::string_view device);

}  // namespace tensorc::internal
