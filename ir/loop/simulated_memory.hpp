#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/loop/phase_order.hpp"
#include "ir/loop/simulate.hpp"

namespace tensorc::ir::loop {

/// A kernel's buffers as one block after another sees them. Each access is checked as `simulate` promises.
class SimulatedMemory {
 public:
  SimulatedMemory(const Kernel& kernel, std::span<const SimulatedArgument> arguments, const AccessObserver& observer);

  /// Makes the content of shared and local buffers undefined.
  void start_block();
  void pass_barrier() { ++phase_; }

  void check_alignment(BufferId buffer, std::int64_t offset, int alignment) const;

  /// The address of an element that `thread` is about to read or write.
  std::byte* touch(BufferId buffer, std::int64_t offset, int thread, bool is_write);

  /// Like a `touch` that writes, but nothing may touch the element again before `finish_copy`, which is the write that
  /// other threads race with.
  std::byte* start_copy(BufferId shared, std::int64_t offset, int thread);
  void finish_copy(BufferId shared, std::int64_t offset);

  /// In a kernel that has phase barriers, they alone order the accesses to shared memory.
  PhaseOrder& phases() { return phases_.value(); }
  /// The address of `count` shared elements, whose accesses the caller reports to `phases`.
  std::byte* shared_address(SharedPlace first, std::int64_t count);

 private:
  /// The last accesses to an element of a shared or local buffer. A phase is the time between two barriers.
  struct History {
    std::int64_t written_in = 0;
    std::int64_t read_in = 0;
    int writer = 0;
    int reader = 0;             ///< -1 if there were several in that phase.
    bool is_in_flight = false;  ///< Whether the write is a copy that has not finished.
  };

  struct Region {
    const Buffer* buffer;
    std::int64_t element_bytes;
    SimulatedArgument argument{};
    std::vector<std::byte> bytes{};
    std::vector<History> histories{};
  };

  void record(const Region& region, std::int64_t offset, History& history, int thread, bool is_write) const;

  const Kernel& kernel_;
  std::optional<PhaseOrder> phases_;
  std::vector<Region> regions_;
  const AccessObserver& observer_;
  std::int64_t phase_ = 0;
  std::int64_t block_start_ = 0;
};

}  // namespace tensorc::ir::loop
