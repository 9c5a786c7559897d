#pragma once

#include <span>

#include "compiler/plan/place.hpp"

namespace tensorc::compiler {

/// The words that the checks read, which are the last outputs.
std::vector<StoredId> faults_in(std::span<const Stored> stored, std::size_t checks);

/// Each tensor just before the first that needs it, which keeps few alive at once. `first` come before the outputs.
std::vector<StoredId> order_of(std::span<const Stored> stored, std::span<const StoredId> first);

/// Puts the jobs in order, gives each temporary a part of the workspace that is free for as long as it is needed, and
/// lowers the kernels.
///
/// The last outputs are the faults of `checks`. They go into the workspace, and are looked at before the other outputs
/// are written. A temporary may take the place of one of the `donated` inputs.
symbolic::Plan assemble(std::vector<Stored> stored, std::span<const ir::Check> checks, std::span<const int> donated,
                        const Target& target);

}  // namespace tensorc::compiler
