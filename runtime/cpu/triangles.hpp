#pragma once

// Cholesky factors and triangular solves.

#include "compiler/plan/plan.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace tensorc::runtime::cpu {

/// A call that costs more than `piece_cost` is made in pieces.
void factor(const compiler::LibraryCall& call, void* c, ThreadPool& pool, double piece_cost);
void solve(const compiler::LibraryCall& call, const void* a, void* c, ThreadPool& pool, double piece_cost);

}  // namespace tensorc::runtime::cpu
