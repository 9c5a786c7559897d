#pragma once

#include "tools/tensorc/arguments.hpp"

namespace tensorc::cli {

/// Does what the arguments ask. Every failure is an exception.
void execute(const Arguments& arguments);

}  // namespace tensorc::cli
