#pragma once

#include <string>

#include "ir/loop/kernel.hpp"

namespace tensorc::ir::loop {

/// The kernel as indented pseudocode.
std::string to_string(const Kernel& kernel);

}  // namespace tensorc::ir::loop
