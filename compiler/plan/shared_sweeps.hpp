#pragma once

#include <span>

#include "compiler/plan/place.hpp"

namespace tensorc::compiler {

/// Whether a reduction can become a component of a fold.
bool can_share_sweep(const ir::Definition& reduction);

/// Makes one fold of the `reductions` of a job that run over the same terms and do not wait for each other, so that
/// they take one pass. They all have the shape of its rows, and each comes after those that it reads. The job's
/// carrier becomes a fold in any case.
void share_sweeps(KernelJob& job, std::span<const ir::Definition> reductions, const Target& target);

}  // namespace tensorc::compiler
