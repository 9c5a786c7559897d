#pragma once

#include <span>

#include "compiler/plan/place.hpp"

namespace tensorc::compiler {

/// Puts the jobs in order, gives each temporary a part of the workspace that is free for as long as it is needed, and
/// lowers the kernels.
Plan assemble(std::span<const Stored> stored, const Target& target);

}  // namespace tensorc::compiler
