// pthreadpool rather than oneTBB: it starts a launch sooner, and oneTBB has no workers in a forked child.

#include "runtime/cpu/thread_pool.hpp"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <pthreadpool.h>

#include "ir/interval.hpp"
#include "runtime/system/clock.hpp"
#include "runtime/system/locks.hpp"

// ThreadSanitizer cannot see how pthreadpool hands work over, so it is told. These are null in a process without it.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace tensorc::runtime::cpu {
namespace {

void note_handing_over(void* job) {
  if (__tsan_release != nullptr) __tsan_release(job);
}

void note_taking_over(void* job) {
  if (__tsan_acquire != nullptr) __tsan_acquire(job);
}

/// Enough for stealing to even out tasks of unequal cost.
constexpr std::int64_t ranges_per_thread = 64;

/// The tasks of one `run`.
struct Job {
  const void* context;
  void (*function)(const void* context, std::int64_t first, std::int64_t end);
  std::int64_t first_shared = 0;
  femode_t mode{};
  std::atomic<bool> is_stopped = false;
  std::exception_ptr interruption{};  ///< Only the calling thread can have one.

  /// A task may take nanoseconds or milliseconds, so the slices between looks at the clock grow while they are short.
  void run(std::int64_t first, std::int64_t end) noexcept {
    constexpr std::int64_t longest_slice = 256;
    std::chrono::nanoseconds before = coarse_time();
    for (std::int64_t slice = 1; first < end && !is_stopped.load(std::memory_order_relaxed);) {
      function(context, first, std::min(first + slice, end));
      first += slice;
      const std::chrono::nanoseconds now = coarse_time();
      slice = std::exchange(before, now) == now ? std::min(2 * slice, longest_slice) : ir::ceil_div(slice, 2);
      try {
        allow_interrupt();
      } catch (...) {
        interruption = std::current_exception();
        is_stopped = true;
      }
    }
  }
};

}  // namespace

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
  Job job{context, function};
  fegetmode(&job.mode);
  const std::int64_t range = threads_ == 1 ? count : ir::ceil_div(count, threads_ * ranges_per_thread);

  // While another caller has the workers, this one gets on with its tasks alone.
  for (std::int64_t first = 0; first < count && !job.is_stopped; first += range) {
    if (threads_ > 1 && try_take_workers()) {
      const auto run_range = [](void* pointer, std::size_t start, std::size_t length) {
        note_taking_over(pointer);
        Job& shared = *static_cast<Job*>(pointer);
        fesetmode(&shared.mode);  // Or the bits of a result would depend on which thread took the task.
        const std::int64_t from = shared.first_shared + static_cast<std::int64_t>(start);
        shared.run(from, from + static_cast<std::int64_t>(length));
        note_handing_over(pointer);
      };
      job.first_shared = first;
      note_handing_over(&job);
      pthreadpool_parallelize_1d_tile_1d(workers_, run_range, &job, count - first, range,
                                         PTHREADPOOL_FLAG_YIELD_WORKERS);
      note_taking_over(&job);
      taken_in_ = 0;
      break;
    }
    job.run(first, std::min(first + range, count));
  }
  if (job.interruption) std::rethrow_exception(job.interruption);
}

}  // namespace tensorc::runtime::cpu
