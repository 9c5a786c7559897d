#pragma once

#include <string>

#include "ir/loop/kernel.hpp"

namespace tensorc::ir::loop {

/// "f32" or "f32x8".
std::string to_string(Type type);

/// The kernel as indented pseudocode.
std::string to_string(const Kernel& kernel);

}  // namespace tensorc::ir::loop
