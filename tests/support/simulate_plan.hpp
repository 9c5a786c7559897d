#pragma once

#include <span>

#include "compiler/plan/plan.hpp"
#include "compiler/target.hpp"
#include "ir/tensor/interpret.hpp"

namespace tensorc::testing {

/// Takes the steps of a plan for any target on the host, with a poisoned workspace. Throws an internal error that names
/// the step if one breaks the plan's contract or the loop IR's, or writes anything but the outputs' elements and the
/// workspace; and if an element of an output is left unwritten.
void simulate(const compiler::Plan& plan, const compiler::Target& target, std::span<const ir::HostView> inputs,
              std::span<const ir::HostView> outputs);

}  // namespace tensorc::testing
