// The two ways in which a CPU takes dots, one for each of its layouts.
#pragma once

#include <memory>

#include "compiler/lower/backend.hpp"

namespace tensorc::compiler {

/// Rows lie along the lanes. The left factor is packed on the stack, and each word of the right one is multiplied into
/// all rows: from where it lies, if it `is_in_words`, or else from a small copy that is read in vectors along `inner`.
std::unique_ptr<Dots> many_row_dots(TileBlock& block);

/// Lanes run across the rows, so none is idle however few those are. The right factor may be any value. It is read in
/// vectors, along whichever of its axes is contiguous.
std::unique_ptr<Dots> few_row_dots(TileBlock& block);

}  // namespace tensorc::compiler
