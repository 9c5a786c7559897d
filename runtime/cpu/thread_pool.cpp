// pthreadpool rather than oneTBB: it starts a launch sooner, and oneTBB has no workers in a forked child.

#include "runtime/cpu/thread_pool.hpp"

#include <algorithm>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include <pthread.h>
#include <pthreadpool.h>

#include "ir/interval.hpp"

namespace tensorc::runtime::cpu {
namespace {

/// Enough for stealing to even out tasks of unequal cost.
constexpr std::int64_t ranges_per_thread = 64;

/// Starts at 1, and is one more in a forked child than in its parent.
int process_generation() {
  static std::atomic<int> generation = 1;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

/// pthreadpool waits forever for a worker that could not be started, as under a limit on threads or on memory.
bool can_start_threads(int count) {
  std::mutex gate;
  std::vector<std::jthread> threads;
  const std::lock_guard closed(gate);
  try {
    while (std::ssize(threads) < count) threads.emplace_back([&] { const std::lock_guard passing(gate); });
  } catch (const std::exception&) {
    return false;
  }
  return true;
}

}  // namespace

ThreadPool::~ThreadPool() {
  if (started_in_ == process_generation()) pthreadpool_destroy(workers_);
}

bool ThreadPool::try_take_workers() {
  const int generation = process_generation();
  if (taken_in_.exchange(generation) == generation) return false;
  if (started_in_ != generation) {
    // Null stands for the calling thread alone. One thread is to spare, since the last may not be quite gone.
    workers_ = can_start_threads(threads_) ? pthreadpool_create(threads_) : nullptr;
    started_in_ = generation;
  }
  return true;
}

void ThreadPool::share(std::int64_t count, const void* context, Function function) {
  struct Job {
    const void* context;
    Function function;
    std::int64_t first;
  } job{context, function, 0};
  const std::int64_t range = ir::ceil_div(count, threads_ * ranges_per_thread);

  // While another caller has the workers, this one gets on with its tasks alone.
  for (; job.first < count; job.first += range) {
    if (try_take_workers()) {
      const auto run_range = [](void* pointer, std::size_t start, std::size_t length) {
        const Job& shared = *static_cast<const Job*>(pointer);
        const std::int64_t first = shared.first + static_cast<std::int64_t>(start);
        shared.function(shared.context, first, first + static_cast<std::int64_t>(length));
      };
      pthreadpool_parallelize_1d_tile_1d(workers_, run_range, &job, count - job.first, range,
                                         PTHREADPOOL_FLAG_YIELD_WORKERS);
      taken_in_ = 0;
      return;
    }
    function(context, job.first, std::min(job.first + range, count));
  }
}

}  // namespace tensorc::runtime::cpu
