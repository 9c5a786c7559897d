// The masks of a sum's term, wherever in it they stand. Derivatives leave them inside products and exponentials:
//
//     where(c, x, 0) * 8                 is 0 unless c holds
//     exp(where(c, x, -inf) - m) / z     likewise, except where m or z make a NaN of it
#pragma once

#include <vector>

#include "compiler/analyze/literals.hpp"

namespace tensorc::compiler {

/// A term is 0 unless the literal holds, or else the exception, which uses only the row or only the column.
struct NearMask {
  ir::tile::Literal literal;
  ir::Scalar exception;
};

/// What is left of a term inside all masks that make it 0, which go to `masks`.
ir::Scalar inside_masks(const ir::Scalar& term, Literals& masks, const ir::tile::Extents& extents);

/// Those of a term that read data. As ever, an element of a product that a mask hides counts as finite.
std::vector<NearMask> near_masks_of(const ir::Scalar& term, const ir::tile::Extents& extents);

}  // namespace tensorc::compiler
