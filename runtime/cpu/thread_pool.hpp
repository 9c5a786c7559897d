#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/system/interrupt.hpp"

struct pthreadpool;

namespace tensorc::runtime::cpu {

/// Libraries wait forever for a worker that could not be started, as under a limit on threads or on memory.
bool can_start_threads(int count);

/// Spreads tasks over threads that steal work from each other. Several threads may call it at once, and so may a forked
/// child. The workers start at first need, and sleep between calls so as to leave the cores to BLAS.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Calls `work(first, end)` on ranges that together make up the tasks from 0 to `count`. It must not throw.
  /// All threads round, and flush subnormals, as the caller does. If the caller is interrupted, the tasks that have
  /// begun are finished, and the others dropped.
  template <typename Work>
  void run(std::int64_t count, const Work& work) {
    if (count == 1) {
      work(std::int64_t{0}, count);
      allow_interrupt();
      return;
    }
    share(count, &work, [](const void* context, std::int64_t first, std::int64_t end) {
      (*static_cast<const Work*>(context))(first, end);
    });
  }

 private:
  using Function = void (*)(const void* context, std::int64_t first, std::int64_t end);

  void share(std::int64_t count, const void* context, Function function);
  bool try_take_workers();

  int threads_;
  // A fork leaves behind the workers and whoever was using them, so both are marked with the process's generation.
  std::atomic<int> taken_in_ = 0;
  int started_in_ = 0;
  pthreadpool* workers_ = nullptr;
};

}  // namespace tensorc::runtime::cpu
