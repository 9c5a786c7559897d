#include "runtime/system/locks.hpp"

#include <array>
#include <cstdint>
#include <memory>
#include <shared_mutex>

#include <pthread.h>

namespace tensorc::runtime {
namespace {

struct alignas(64) Stripe {
  std::mutex mutex;
};

struct Locks {
  std::mutex turnstile;  ///< Holds newcomers back from the gate, or threads that overlap would never let `fork` in.
  std::shared_mutex fork_gate;
  std::array<Stripe, 31> stripes;  ///< `fork` holds all, and ThreadSanitizer dies if a thread holds over 64 locks.
};

// Tensors and functions in statics need these while the process starts and exits.
static_assert(std::is_trivially_destructible_v<Locks>);
constinit Locks locks;
std::atomic<int> generation = 1;

thread_local int delays = 0;
thread_local int handlers_entered = 0;  // They are registered several times, and act once.

// A thread that forks within its own delay is in a driver that starts a helper program, and must not wait for itself.
void before_fork() {
  if (handlers_entered++ > 0 || delays > 0) return;
  locks.turnstile.lock();
  locks.fork_gate.lock();
  for (Stripe& stripe : locks.stripes) stripe.mutex.lock();
}

void after_fork_in_parent() {
  if (--handlers_entered > 0 || delays > 0) return;
  for (Stripe& stripe : locks.stripes) stripe.mutex.unlock();
  locks.fork_gate.unlock();
  locks.turnstile.unlock();
}

void after_fork_in_child() {
  if (--handlers_entered > 0) return;
  ++generation;
  // The child's thread has a new identity, and so may not unlock what the parent's locked.
  if (delays == 0) std::construct_at(&locks);
}

// At load, since a `fork` that has begun skips the handlers that come later.
[[gnu::constructor]] void watch_for_fork() { prepare_first_for_fork(); }

}  // namespace

std::unique_lock<std::mutex> lock_of(const void* object) {
  return std::unique_lock(locks.stripes[reinterpret_cast<std::uintptr_t>(object) % locks.stripes.size()].mutex);
}

ForkDelay::ForkDelay() {
  if (delays++ > 0) return;
  const std::lock_guard in_turn(locks.turnstile);
  locks.fork_gate.lock_shared();
}

ForkDelay::~ForkDelay() {
  if (--delays == 0) locks.fork_gate.unlock_shared();
}

bool is_delaying_fork() { return delays > 0; }

int process_generation() { return generation; }

// The handlers that were registered last prepare first.
void prepare_first_for_fork() { pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child); }

}  // namespace tensorc::runtime
