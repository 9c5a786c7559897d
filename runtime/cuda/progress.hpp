#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "runtime/cuda/driver.hpp"

namespace tensorc::runtime::cuda {

/// Whether a queue's work needs a mark to be found again. The default stream, which is queue 0, is never destroyed and
/// so can be asked itself, and a graph's work does not run where it is captured.
inline constexpr std::uint64_t captured_queue_bit = std::uint64_t{1} << 63U;
constexpr bool needs_marks(std::uint64_t queue) { return queue != 0 && (queue & captured_queue_bit) == 0; }

/// How far the streams of one device have got, by an event on each. Unlike a stream, an event can be asked after the
/// stream or its thread is gone; unlike the context, it can be waited for during a capture.
/// The device's context must be current.
class Progress {
 public:
  /// The other members speak of the work up to a queue's latest mark.
  void mark(CUstream stream, std::uint64_t queue);

  bool is_done(std::uint64_t queue);
  /// Makes what is next queued on `stream` wait.
  void order_after(CUstream stream, std::uint64_t queue);
  /// Waits for every queue and the default stream.
  void wait_for_all();
  /// The capture of a stream that is ordered with the default one forbids that.
  static bool can_wait();

 private:
  using Event = std::shared_ptr<CUevent_st>;

  Event find(std::uint64_t queue);
  Event find_or_add(CUstream stream, std::uint64_t queue);

  std::mutex mutex_;
  std::map<std::uint64_t, Event> events_;
};

}  // namespace tensorc::runtime::cuda
