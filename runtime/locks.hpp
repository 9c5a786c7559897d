#pragma once

// The runtime's locks. `fork` takes them all first, so a child never inherits one that a vanished thread holds.

#include <mutex>
#include <shared_mutex>

namespace tensorc::runtime {

/// Locks the mutex that guards `object`. Objects share mutexes, so hold it briefly, and take no other lock meanwhile.
[[nodiscard]] std::unique_lock<std::mutex> lock_of(const void* object);

/// Makes `fork` wait, while this thread is inside a library that has locks of its own. Do not nest.
[[nodiscard]] std::shared_lock<std::shared_mutex> delay_fork();

/// Makes `fork` wait for us before it takes the locks of the libraries that have started so far. In the other order it
/// would wait forever for a thread that needs one of those.
void prepare_first_for_fork();

}  // namespace tensorc::runtime
