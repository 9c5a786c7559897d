#pragma once

// A row's entries may be in any order, and several may be at one place. What is not linear must see their sum.

#include <span>

#include "compiler/compressed/matrix.hpp"
#include "compiler/target.hpp"

namespace tensorc::compiler {

/// The same matrix, with the sum at each place in one of its entries, and 0 in the others. This sorts the entries.
Compressed without_duplicates(const Compressed& matrix);

/// The element at computed subscripts, by a search of the sorted entries.
ir::Scalar looked_up(const Compressed& matrix, std::span<const ir::Scalar> subscripts);

/// For each row, how many of its entries are not to the right of the one before.
ir::Scalar disorder_of(const Compressed& matrix, const Target& target);

}  // namespace tensorc::compiler
