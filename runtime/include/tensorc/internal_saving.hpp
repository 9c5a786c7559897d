#pragma once

// Not for users: how the bindings train in two calls, of which the first saves tensors for the second.

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensorc/expr.hpp"
#include "tensorc/options.hpp"

namespace tensorc::internal {

/// How both calls are compiled.
struct Setting {
  std::string device;  ///< Such as "cpu" or "cuda:0".
  Options options;
};

/// What the call that computes `ys` should save for one that computes their `vjp` by `xs`. The choice and its order
/// follow from the structure of the trace alone.
TENSORC_API std::vector<Expr> residuals(const std::vector<Expr>& ys, const std::vector<Expr>& xs,
                                        const Setting& setting);

/// `ys` as both calls have to compute them, so that what the second makes again agrees with what the first has saved.
TENSORC_API std::vector<Expr> with_rounding_fixed(const std::vector<Expr>& ys);

/// As `vjp`, but of each pair in `saved`, which has a residual first, it reads the second.
TENSORC_API std::vector<Expr> vjp_from_saved(const std::vector<Expr>& ys, const std::vector<Expr>& xs,
                                             const std::vector<Expr>& cotangents,
                                             const std::vector<std::pair<Expr, Expr>>& saved, const Setting& setting);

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
                                      const Setting& setting);

/// As `compiler::Factoring`.
struct Factoring {
  bool is_structured;
  bool is_dense;
  std::size_t first;
  bool is_adjoint;
};

TENSORC_API std::vector<Factoring> factorings_of(const std::vector<Expr>& matrices, const Setting& setting);

/// The triangles and the order of the rows, from the factorization that the program's solves with `matrix` use.
TENSORC_API std::pair<Expr, Expr> lu_factors(const Expr& matrix);

/// The solution for the matrix that has those factors, or for its adjoint. Without `b`, it is the inverse.
TENSORC_API Expr lu_solve(const Expr& triangles, const Expr& order, const std::optional<Expr>& b, bool is_adjoint);

}  // namespace tensorc::internal
