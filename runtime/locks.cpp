#include "runtime/locks.hpp"

#include <array>
#include <cstdint>
#include <memory>

#include <pthread.h>

namespace tensorc::runtime {
namespace {

struct alignas(64) Stripe {
  std::mutex mutex;
};

struct Locks {
  std::mutex turnstile;  ///< Holds newcomers back from the gate, or threads that overlap would never let `fork` in.
  std::shared_mutex fork_gate;
  std::array<Stripe, 61> stripes;
};

Locks& locks();

/// The handlers may be registered several times, and act once.
thread_local int handlers_entered = 0;

void before_fork() {
  if (handlers_entered++ > 0) return;
  locks().turnstile.lock();
  locks().fork_gate.lock();
  for (Stripe& stripe : locks().stripes) stripe.mutex.lock();
}

void after_fork_in_parent() {
  if (--handlers_entered > 0) return;
  for (Stripe& stripe : locks().stripes) stripe.mutex.unlock();
  locks().fork_gate.unlock();
  locks().turnstile.unlock();
}

// The child's thread has a new identity, and so may not unlock what the parent's locked.
void after_fork_in_child() {
  if (--handlers_entered == 0) std::construct_at(&locks());
}

Locks& locks() {
  // Never destroyed, since tensors and functions in statics need it while the process exits.
  static Locks* const instance = [] {
    auto* made = new Locks;
    prepare_first_for_fork();
    return made;
  }();
  return *instance;
}

}  // namespace

std::unique_lock<std::mutex> lock_of(const void* object) {
  auto& stripes = locks().stripes;
  return std::unique_lock(stripes[reinterpret_cast<std::uintptr_t>(object) % stripes.size()].mutex);
}

std::shared_lock<std::shared_mutex> delay_fork() {
  const std::lock_guard in_turn(locks().turnstile);
  return std::shared_lock(locks().fork_gate);
}

// The handlers that were registered last prepare first.
void prepare_first_for_fork() { pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child); }

}  // namespace tensorc::runtime
