#pragma once

#include "ir/loop/kernel.hpp"

namespace tensorc::ir::loop {

/// Whether the text alone shows that all threads of a block reach each barrier together: no loop or branch around one
/// depends on the thread's number, or on memory that the kernel writes.
bool has_uniform_barriers(const Kernel& kernel);

}  // namespace tensorc::ir::loop
