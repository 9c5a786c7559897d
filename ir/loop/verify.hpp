#pragma once

#include "ir/loop/kernel.hpp"

namespace tensorc::ir::loop {

/// Checks types and scopes, and throws an internal error that names the value at fault.
void verify(const Kernel& kernel);

}  // namespace tensorc::ir::loop
