#pragma once

// Fits a factorization or solve that goes to the library onto the layouts of its triangle and result.

#include <functional>

#include "compiler/plan/ledger.hpp"

namespace tensorc::compiler {

/// Adds the jobs that write `value` into a stored tensor, wherever `wanted` holds.
using MapWriter = std::function<void(const ir::Scalar& value, const ir::Scalar& wanted, const char* reason)>;

/// Has `write` put the matrix or the right side into the solver's own memory, and calls potrf or trsm there.
void add_library_solver(Ledger& ledger, StoredId id, const Target& target, const MapWriter& write);

}  // namespace tensorc::compiler
