#pragma once

#include "runtime/backend.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace tensorc::runtime::cpu {

/// A large product runs on the BLAS's own threads. Batches and triangles are cut into tiles for ours.
/// A call that costs more than `piece_cost` is made in pieces.
void gemm(const compiler::Gemm& call, const GemmPointers& pointers, ThreadPool& pool, double piece_cost);

}  // namespace tensorc::runtime::cpu
