#pragma once

#include "compiler/sparse/pairs.hpp"
#include "runtime/backend.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace tensorc::runtime::cpu {

/// Cuts the sums into tiles, and has each thread call BLAS for all pairs of one tile at a time.
/// A list that costs more than `piece_cost` is taken in pieces.
void multiply_pairs(const compiler::sparse::PairList& list, const GemmPointers& pointers, ThreadPool& pool,
                    double piece_cost);

}  // namespace tensorc::runtime::cpu
