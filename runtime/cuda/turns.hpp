#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "runtime/cuda/device.hpp"

namespace tensorc::runtime::cuda {

/// A few items, such as workspaces, that the work of only one stream may use at a time. A stream gets the one that it
/// had last, or one whose work is done; if all are busy, it waits on the GPU for one. So their number is fixed, however
/// many streams come and go.
template <typename Item>
class Turns {
 public:
  explicit Turns(Device& device) : device_(device) {}

  /// `use` queues work on `stream` with the item that it is given. The device's context must be current.
  template <typename Use>
  void take(CUstream stream, const Use& use) {
    const std::uint64_t queue = device_.queue_of(stream);
    Slot& slot = needs_marks(queue) ? choose(queue) : default_;
    const std::lock_guard lock(slot.mutex);
    if (needs_marks(queue) && slot.user != queue) {
      device_.progress().order_after(stream, slot.user);
      slot.user = queue;
    }
    try {
      use(slot.item);
    } catch (...) {
      device_.mark(stream, queue);
      throw;
    }
    device_.progress().mark(stream, queue);
  }

 private:
  struct Slot {
    std::uint64_t claimant = 0;  ///< The latest queue that it was chosen for.
    std::mutex mutex;            ///< Guards the rest.
    std::uint64_t user = 0;
    Item item;
  };

  Slot& choose(std::uint64_t queue) {
    const std::lock_guard lock(mutex_);
    auto slot = std::ranges::find(slots_, queue, &Slot::claimant);
    if (slot == slots_.end()) {
      slot = std::ranges::find_if(slots_, [&](const Slot& each) { return device_.progress().is_done(each.claimant); });
    }
    if (slot == slots_.end()) slot = slots_.begin() + waits_++ % slots_.size();
    slot->claimant = queue;
    return *slot;
  }

  Device& device_;
  Slot default_;  ///< For the default stream, and for captures.
  std::mutex mutex_;
  std::array<Slot, 6> slots_;
  std::size_t waits_ = 0;
};

}  // namespace tensorc::runtime::cuda
