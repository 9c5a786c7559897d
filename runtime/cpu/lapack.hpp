#pragma once

#include "compiler/plan/plan.hpp"
#include "runtime/cpu/thread_pool.hpp"

namespace tensorc::runtime::cpu {

void factor(const compiler::Factorization& call, void* c, ThreadPool& pool);
void solve(const compiler::Solve& call, const void* a, void* c, ThreadPool& pool);

}  // namespace tensorc::runtime::cpu
