#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/backend.hpp"
#include "runtime/system/clock.hpp"
#include "tensorc/error.hpp"
#include "tensorc/memory.hpp"

namespace tensorc::runtime {

/// Keeps a device's freed memory for reuse. The oldest goes back to the device: past a limit; when the pool would grow
/// to over twice the most that has been in use at once; and when it has lain unused for a while.
/// Safe from several threads. Reusing a block allocates nothing on the heap.
class Pool {
 public:
  struct Block {
    void* memory = nullptr;
    std::size_t bytes = 0;
    /// Where work on it may still be pending. It is reused only there, where new work comes after the old.
    std::uint64_t queue = 0;
  };

  using Clock = std::chrono::nanoseconds (*)() noexcept;

  Pool(Backend& backend, std::size_t limit_bytes, Clock clock = coarse_time);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { release(); }

  /// A block of at least `bytes`. If the device is out of memory, it releases what it holds and tries again.
  Block take(std::size_t bytes, std::uint64_t queue);
  void give_back(const Block& block) noexcept;
  /// Takes back a block that must not be reused.
  void discard(const Block& block) noexcept;

  /// Calls `action`. If that runs out of memory, which libraries and code need too, it releases what it holds and
  /// calls it again.
  template <typename Action>
  auto making_room(const Action& action) {
    try {
      return action();
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::out_of_memory || info().held_bytes == 0) throw;
    }
    release();
    return action();
  }

  void release() noexcept { shrink_to(0); }
  void set_limit(std::size_t bytes);
  PoolInfo info() const;

 private:
  struct Held : Block {
    std::chrono::nanoseconds since;
  };
  using Place = std::vector<Held>::iterator;

  std::optional<Block> reuse(std::size_t bytes, std::uint64_t queue);
  Block allocate(std::size_t bytes, std::uint64_t queue);
  void shrink_to(std::size_t bytes) noexcept;
  /// Frees the blocks that `choose` picks, one by one, until it picks the end. It is called with the lock held.
  template <typename Choose>
  void evict(const Choose& choose) noexcept;

  // The caller of these holds the lock.
  bool has_room_for(std::size_t bytes, std::uint64_t queue) const;
  Block lend(const Block& block);
  Block remove(Place place);

  Backend* backend_;
  Clock clock_;
  std::vector<Held> blocks_;  ///< The oldest first.
  PoolInfo info_;
  std::size_t used_bytes_ = 0;
  std::size_t peak_bytes_ = 0;  ///< Of `used_bytes_`.
};

}  // namespace tensorc::runtime
