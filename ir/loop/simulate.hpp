#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "ir/interval.hpp"
#include "ir/loop/kernel.hpp"

namespace tensorc::ir::loop {

struct SimulatedArgument {
  std::byte* data;
  Interval reach;  ///< The offsets from `data`, in bytes, that the kernel may touch.
};

/// Hears of each element of an argument that is read or written.
using AccessObserver = std::function<void(const std::byte* address, int bytes, bool is_write)>;

/// Runs a kernel for any target on the host, one thread at a time, each up to its next barrier or exchange.
/// Throws an internal error on an access out of reach or less aligned than it claims, on a read of shared or local
/// memory that nothing wrote, on a race in shared memory, on an access to a copy that was not waited for, on a
/// barrier or exchange that some thread misses, and on a pipeline that is stuck or leaves accesses unordered.
void simulate(const Kernel& kernel, std::span<const SimulatedArgument> arguments, std::span<const std::int64_t> sizes,
              std::int64_t blocks, const AccessObserver& observer = {});

}  // namespace tensorc::ir::loop
