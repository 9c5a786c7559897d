// The part of a matrix whose products a tile kernel has to compute, where that is not all of it:
//
//     tril(A @ B)   the tiles where column <= row; another kernel writes the zeros, if anything reads them
//     A @ A.mT      the same tiles, each stored with its mirror image
#pragma once

#include <optional>

#include "compiler/analyze/symmetry.hpp"
#include "compiler/fuse/expand.hpp"

namespace tensorc::compiler {

/// What a tensor is where a tile kernel leaves it out, over its own axes.
struct Remainder {
  ir::Scalar where;
  ir::Scalar value;
};

struct Coverage {
  ir::Scalar condition;  ///< Inequalities, joined by and.
  ir::Scalar value;      ///< Of the matrix there.
  std::optional<ir::tile::Store> mirror{};
  std::optional<Remainder> remainder{};
};

/// For the matrix that `read` loads, whose expansion is `value`. None if the kernel may as well visit every tile.
std::optional<Coverage> coverage_of(const ir::Scalar& read, const ir::Scalar& value, const Expander& expander,
                                    Symmetries& symmetries);

/// The condition on indices outside which a term of a dot over the inner variable is 0.
ir::Scalar mask_of_terms(const ir::Scalar& left, const ir::Scalar& right);

}  // namespace tensorc::compiler
