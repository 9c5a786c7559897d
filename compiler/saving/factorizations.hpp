#pragma once

// How a backward pass solves with a matrix of the forward pass. If that has structure, it is written again from its
// parts, and never stored. Otherwise the forward pass hands over its factors.

#include <cstddef>
#include <span>

#include "compiler/algebra/factors.hpp"
#include "compiler/saving/saved.hpp"

namespace tensorc::compiler {

struct Factoring {
  enum class Kind : std::uint8_t {
    small,       ///< It is cheap to factor again.
    structured,  ///< An identity saves much of the work.
    dense,
  };

  Kind kind;
  std::size_t first;  ///< The position of the first matrix that is this one, or else its adjoint.
  bool is_adjoint = false;
};

/// For each of these batches of square matrices.
std::vector<Factoring> factorings_of(std::span<const Expr> matrices, const CostModel& cost);

/// The tensors of the backward pass that would hide a matrix's structure if they were saved: the matrix, its inverse,
/// and those as large that it is made of.
ir::NodeSet<ir::Definition> structured_tensors(const Passes& passes, const CostModel& cost);

struct SharedFactors {
  std::vector<ir::Definition> backward;
  std::vector<ir::Definition> saved;  ///< What the forward pass is to make for it.
};

/// A backward pass that factors no dense matrix of the forward pass again.
SharedFactors share_factors(const std::vector<ir::Definition>& forward, const std::vector<ir::Definition>& backward,
                            const CostModel& cost);

}  // namespace tensorc::compiler
