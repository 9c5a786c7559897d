#pragma once

#include <memory>

#include "runtime/backend.hpp"

namespace tensorc::runtime {

/// This machine's processor, with the threads that TENSORC_NUM_THREADS or the affinity mask allow. Starts none.
compiler::Target host_target();

std::unique_ptr<Backend> make_cpu_backend();

}  // namespace tensorc::runtime
