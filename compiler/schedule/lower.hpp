#pragma once

#include <cstdint>

#include "compiler/schedule/nest.hpp"
#include "compiler/target.hpp"
#include "ir/loop/builder.hpp"

namespace tensorc::compiler {

struct LoweredNest {
  ir::loop::SizedKernel code;
  Size blocks;
};

/// Schedules a nest that is not empty, and lowers it to a kernel. This is the one lowering for every target.
LoweredNest lower(const Nest& nest, const Target& target);

}  // namespace tensorc::compiler
