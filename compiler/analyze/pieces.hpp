#pragma once

#include <functional>
#include <vector>

#include "ir/facts.hpp"
#include "ir/tensor/program.hpp"

namespace tensorc::compiler {

/// A part of a domain, and what an expression comes to there.
struct Piece {
  std::vector<ir::Index> constraints;  ///< All `>= 0` in the piece.
  ir::Facts facts;
  ir::Scalar value;
  ir::Scalar active;
};

/// Cuts the points that fit `facts` along the inequalities in `active` and `value` that `may_cut` accepts, into pieces
/// that do not overlap. Once there are `most` that are active, the remaining inequalities stay in their expressions.
///
///     A[i, j] + where(i == j, v[i], 0)  ->  j > i: A[i, j] + 0;  j < i: A[i, j] + 0;  i == j: A[i, j] + v[i]
std::vector<Piece> pieces_of(const ir::Scalar& value, const ir::Scalar& active, const ir::Facts& facts,
                             const std::function<bool(const ir::Index&)>& may_cut, int most);

}  // namespace tensorc::compiler
