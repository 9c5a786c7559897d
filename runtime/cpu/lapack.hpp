#pragma once

#include "runtime/backend.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace tensorc::runtime::cpu {

/// A call that costs more than `piece_cost` is made in pieces: by its batch, and for Cholesky factors and triangular
/// solves by blocks too.
void call_lapack(const compiler::LibraryCall& call, const CallPointers& pointers, ThreadPool& pool, double piece_cost);

}  // namespace tensorc::runtime::cpu
