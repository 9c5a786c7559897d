#pragma once

#include <memory>

#include "compiler/lower/backend.hpp"

namespace tensorc::compiler {

/// Keeps sums in registers, and multiplies each element of the right factor, from where it lies, into all rows.
std::unique_ptr<Dots> vector_dots(TileBlock& block);

}  // namespace tensorc::compiler
