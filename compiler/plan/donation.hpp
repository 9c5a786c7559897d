#pragma once

#include <optional>
#include <span>

#include "compiler/plan/place.hpp"

namespace tensorc::compiler {

/// The one job of a temporary, as it is if it writes over the input `donor`. None unless the two lie alike, and each
/// element is made from the donor's at its own place alone. Nothing may read the donor afterwards.
std::optional<KernelJob> written_over(std::span<const Stored> stored, StoredId temporary, StoredId donor,
                                      const Target& target);

}  // namespace tensorc::compiler
