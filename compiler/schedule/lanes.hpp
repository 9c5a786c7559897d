#pragma once

// What moves or combines the lanes of vectors, in registers.

#include <vector>

#include "compiler/schedule/monoid.hpp"

namespace tensorc::compiler {

/// None stays none.
Ref reversed(Ref vector);

/// Takes `rows` of n lanes each, and gives n vectors with a lane for each row.
std::vector<Element> transposed(const std::vector<Element>& rows);

/// Takes n scalars in each of n neighbouring threads, where n is a power of two, and gives thread t the t-th of each.
std::vector<Ref> transposed_among_threads(std::vector<Ref> scalars);

/// The parts of each lane side by side, as memory holds them; and back, for complex numbers.
Ref interleaved(const Element& vector);
Element deinterleaved(Ref parts);

/// Combines a vector's lanes into one.
Element combine_lanes(ir::Op combiner, Element vector);
/// The same, for a monoid that commutes.
Carried combine_lanes(const Monoid& monoid, Carried vector);

/// In each of `lanes` lanes, the combination of those up to it, by Sklansky's network.
Carried scan_lanes(const Monoid& monoid, Carried vector, int lanes);

}  // namespace tensorc::compiler
