#pragma once

// What moves or combines the lanes of vectors, in registers.

#include <vector>

#include "compiler/schedule/element.hpp"

namespace tensorc::compiler {

/// None stays none.
Ref reversed(Ref vector);

/// Takes `rows` of n lanes each, and gives n vectors with a lane for each row.
std::vector<Element> transposed(const std::vector<Element>& rows);

/// The parts of each lane side by side, as memory holds them; and back, for complex numbers.
Ref interleaved(const Element& vector);
Element deinterleaved(Ref parts);

/// Combines a vector's lanes into one.
Element combine_lanes(ir::Op combiner, Element vector);

}  // namespace tensorc::compiler
