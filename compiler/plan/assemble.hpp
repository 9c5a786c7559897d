#pragma once

#include <span>

#include "compiler/plan/place.hpp"

namespace tensorc::compiler {

/// Puts the jobs in order, gives each temporary a part of the workspace that is free for as long as it is needed, and
/// lowers the kernels.
///
/// The last outputs are the faults of `checks`. They go into the workspace, and are looked at before the other outputs
/// are written.
Plan assemble(std::span<const Stored> stored, std::span<const ir::Check> checks, const Target& target);

}  // namespace tensorc::compiler
