#pragma once

#include "runtime/backend.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace tensorc::runtime::cpu {

/// A call of `Routine::argsort` or `sort`. Threads share out its rows, and the caller may be interrupted between rows.
void sort_rows(const compiler::LibraryCall& call, const CallPointers& pointers, ThreadPool& pool);

}  // namespace tensorc::runtime::cpu
