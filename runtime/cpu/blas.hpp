#pragma once

#include <string>

#include "runtime/backend.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace tensorc::runtime::cpu {

void gemm(const compiler::Gemm& call, const GemmPointers& pointers, ThreadPool& pool);

/// Sets the BLAS's thread count, for the whole process, if it is one that can be told.
void set_blas_threads(int threads);

/// The library, and the processor whose kernels it chose, as far as it tells them.
std::string describe_blas();

}  // namespace tensorc::runtime::cpu
