#pragma once

#include <vector>

#include "compiler/plan/plan.hpp"
#include "tensorc/codegen.hpp"

namespace tensorc::runtime {

/// The symbolic numbers of a plan, each with its place in the `codegen::Plan` that is made of it.
std::vector<codegen::GeneralPlan::Formula> formulas_of(const compiler::symbolic::Plan& plan);

}  // namespace tensorc::runtime
