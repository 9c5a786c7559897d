#pragma once

// A scatter of floats in any order, with the same bits every time. A first pass finds the greatest magnitude that each
// element gets. A second adds the terms as integers, in a unit so far below it that what they lose, all together, is
// less than a rounding of that magnitude. Where one word of 64 bits is too few for that, further ones take the rest.
//
// A large scatter first looks at the range of all its terms, which is much quicker. If one unit holds each of them
// exactly, as it usually does, the first pass does nothing.

#include "compiler/scatter/entries.hpp"

namespace tensorc::compiler {

/// For terms of f32 or f64.
ir::Scalar sum_in_fixed_point(const Entries& entries, bool tries_common_unit);

/// The words for each element, if it may get this many terms.
int fixed_point_words(DType dtype, std::int64_t count, bool tries_common_unit);

}  // namespace tensorc::compiler
