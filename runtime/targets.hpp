#pragma once

#include <string_view>

#include "compiler/target.hpp"

namespace tensorc::runtime {

/// "cpu", a family of CPUs such as "x86-64-v3", "sm_NN", "sm_90a", or "cuda", which means sm_90. It asks no GPU.
compiler::Target fixed_target(std::string_view name);

/// Those, "cuda:N" and "opencl:N". Here "cuda" and "opencl" are the first such device, if there is one.
compiler::Target target_named(std::string_view name);

}  // namespace tensorc::runtime
