#pragma once

#include "compiler/schedule/local/batch.hpp"
#include "compiler/schedule/lower.hpp"

namespace tensorc::compiler {

/// Lowers a batch that has a schedule on this target, whichever it is, to one kernel.
LoweredNest lower(const Batch& batch, const Target& target);

}  // namespace tensorc::compiler
