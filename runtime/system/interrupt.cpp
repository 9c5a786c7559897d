#include "runtime/system/interrupt.hpp"

#include <chrono>
#include <utility>

#include "runtime/system/clock.hpp"
#include "runtime/system/locks.hpp"
#include "tensorc/internal.hpp"

namespace tensorc {
namespace {

/// Python's check may wait 5 ms for the GIL.
constexpr std::chrono::milliseconds time_between_checks{100};

struct Watch {
  internal::Interruptible::Check check = nullptr;
  std::chrono::nanoseconds due{};  ///< Zero until the call has passed its first point, so that short ones never check.
};

thread_local Watch watch;

}  // namespace

internal::Interruptible::Interruptible(Check check) : outer_(std::exchange(watch, {check}).check) {}

internal::Interruptible::~Interruptible() { watch = {outer_}; }

void runtime::allow_interrupt() {
  const auto [check, due] = watch;
  if (check == nullptr) return;
  const std::chrono::nanoseconds now = coarse_time();
  if (due.count() == 0) {
    watch.due = now + time_between_checks;
  } else if (now >= due && !is_delaying_fork()) {
    check();
    watch.due = coarse_time() + time_between_checks;
  }
}

}  // namespace tensorc
