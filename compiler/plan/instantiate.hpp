#pragma once

#include "compiler/plan/plan.hpp"
#include "ir/size/symbols.hpp"

namespace tensorc::compiler {

/// The plan for these values of its symbols, which must pass their guards. It has neither the kernels nor the texts
/// for people, since those are the same for all values.
Plan instantiate(const symbolic::Plan& plan, ir::Symbols::Valuation& values);

/// The whole plan. Without `values`, it is for the call that it was made for.
Plan instantiate_whole(symbolic::Plan plan, ir::Symbols::Valuation* values = nullptr);

/// A call with plain integers as the planner would have it.
symbolic::Gemm as_symbolic(const Gemm& call);

}  // namespace tensorc::compiler
