#pragma once

// Sharing tensorc's own copy of OpenBLAS, and its threads and buffers, among callers.

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <string>

#include "runtime/cpu/thread_pool.hpp"
#include "runtime/system/locks.hpp"

namespace tensorc::runtime::cpu {

// In multiplications: what repays waking a thread, and what a call costs however small it is.
inline constexpr std::int64_t task_cost = 1 << 20;
inline constexpr std::int64_t call_cost = 1 << 12;

/// How many threads products and solvers use.
int blas_threads(const ThreadPool& pool);

/// The BLAS has one thread count for all callers, and the bits of a result depend on it, so large calls take turns.
/// Each uses every core anyway. A call of the BLAS runs on the thread that makes it, unless the turn says otherwise.
class BlasTurn {
 public:
  BlasTurn();
  BlasTurn(const BlasTurn&) = delete;
  BlasTurn& operator=(const BlasTurn&) = delete;
  ~BlasTurn();

  /// For the rest of the turn, the BLAS shares each call out among threads of its own, if they can be started.
  void use_library_threads(int threads);

 private:
  ForkDelay no_fork_;
  std::unique_lock<std::mutex> lock_;
  bool uses_library_threads_ = false;
};

/// A thread holds one while it calls the BLAS. OpenBLAS has buffers for only so many callers, and more would end the
/// process. `fork` must be delayed meanwhile, as a turn does.
class BlasSeat {
 public:
  BlasSeat();
  BlasSeat(const BlasSeat&) = delete;
  BlasSeat& operator=(const BlasSeat&) = delete;
  ~BlasSeat();

  static int count();
};

/// Has the BLAS get its memory for so many callers at once, or throws. The calling thread must be delaying `fork`.
void reserve_blas_buffers(std::int64_t callers);

/// `pool.run`, for work that calls the BLAS.
template <typename Work>
void run_with_blas(ThreadPool& pool, std::int64_t count, const Work& work) {
  reserve_blas_buffers(std::min<std::int64_t>(count, pool.threads()));
  pool.run(count, work);
}

/// Calls `work` for each task: on our threads, unless they are few or all together too short to wake one for.
template <typename Work>
void share_out(std::int64_t tasks, double multiplications, ThreadPool& pool, const Work& work) {
  const auto run = [&](std::int64_t first, std::int64_t end) {
    const BlasSeat seat;
    for (std::int64_t task = first; task < end; ++task) work(task);
  };
  const int threads = blas_threads(pool);
  BlasTurn turn;
  if (threads == 1 || static_cast<double>(tasks) * (multiplications + call_cost) < task_cost) return run(0, tasks);
  if (tasks >= threads) return run_with_blas(pool, tasks, run);
  turn.use_library_threads(threads);
  run(0, tasks);
}

/// The library, and the processor whose kernels it chose.
std::string describe_blas();

}  // namespace tensorc::runtime::cpu
