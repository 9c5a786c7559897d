#pragma once

namespace tensorc::runtime {

/// Marks a point where a long call may be abandoned. Now and then it runs the check of this thread's
/// `internal::Interruptible`, which is the user's code and may throw anything. It does nothing within a `ForkDelay`.
void allow_interrupt();

}  // namespace tensorc::runtime
