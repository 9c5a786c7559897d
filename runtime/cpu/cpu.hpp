#pragma once

#include <memory>
#include <optional>

#include "runtime/backend.hpp"

namespace tensorc::runtime {

/// TENSORC_NUM_THREADS, if it is set.
std::optional<int> requested_threads();

/// This machine's processor, with those threads, or else one for each core that the process may use. Starts none.
compiler::Target host_target();

std::unique_ptr<Backend> make_cpu_backend();

}  // namespace tensorc::runtime
