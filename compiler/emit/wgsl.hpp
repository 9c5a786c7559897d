#pragma once

#include <array>
#include <cstdint>

namespace tensorc::compiler {

/// The workgroups along x and y that a WGSL kernel needs for this many blocks. Those left over return at once.
std::array<std::int64_t, 2> workgroups_for(std::int64_t blocks);

}  // namespace tensorc::compiler
