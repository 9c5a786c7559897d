#pragma once

// The runtime's locks. `fork` takes them all first, so a child never inherits one that a vanished thread holds.

#include <atomic>
#include <mutex>
#include <type_traits>

namespace tensorc::runtime {

/// Locks the mutex that guards `object`. Objects share mutexes, so hold it briefly, and take no other lock meanwhile.
[[nodiscard]] std::unique_lock<std::mutex> lock_of(const void* object);

/// Makes other threads' `fork` wait, while this one is in code that has other locks, or statics to initialize. It may
/// be nested. Meanwhile, run none of the user's code, and wait for no thread that may need a delay of its own.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

bool is_delaying_fork();

/// What the lambda `make` returns when it first succeeds. It stands for a local static, which would stay locked in a
/// child that is forked while it is made. It is never destroyed: other threads and statics may need it during `exit`.
template <typename Make>
auto& lasting(const Make& make) {
  static_assert(std::is_class_v<Make>, "only a lambda has a type, and so a static, of its own");
  using Value = std::invoke_result_t<Make>;
  static std::atomic<Value*> ready = nullptr;
  if (Value* const value = ready.load(std::memory_order_acquire)) return *value;
  const ForkDelay no_fork;
  static auto* const value = new Value(make());
  ready.store(value, std::memory_order_release);
  return *value;
}

/// At least 1, and greater in a forked child than in its parent, whose threads and drivers it lacks.
int process_generation();

/// Makes `fork` wait for us before it takes the locks of the libraries that have started so far. In the other order it
/// would wait forever for a thread that needs one of those.
void prepare_first_for_fork();

}  // namespace tensorc::runtime
