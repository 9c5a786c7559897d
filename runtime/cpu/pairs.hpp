#pragma once

#include "compiler/sparse/pairs.hpp"
#include "runtime/backend.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace tensorc::runtime::cpu {

/// Cuts the sums into tiles, and has each thread call BLAS for all pairs of one tile at a time.
void multiply_pairs(const compiler::sparse::PairList& list, const GemmPointers& pointers, ThreadPool& pool);

}  // namespace tensorc::runtime::cpu
