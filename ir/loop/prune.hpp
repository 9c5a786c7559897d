#pragma once

#include "ir/loop/builder.hpp"

namespace tensorc::ir::loop {

/// Drops the values and sizes that no statement needs, and numbers the rest in order of appearance. Kernels that do
/// the same therefore print the same, however they were built.
SizedKernel prune(const SizedKernel& built);

}  // namespace tensorc::ir::loop
