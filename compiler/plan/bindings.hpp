#pragma once

#include <string_view>

#include "compiler/target.hpp"
#include "ir/loop/builder.hpp"
#include "tensorc/descriptor.hpp"

namespace tensorc::compiler {

/// Makes constants of the sizes that the kernel has no room to take as parameters.
void limit_sizes(ir::loop::SizedKernel& code, const Target& target);

/// Where the target binds buffers, these fail if a tensor or a kernel passes one of its limits, and name that.
void check_binding(std::string_view name, const TensorLayout& layout, const Target& target);
void check_bindings(const ir::loop::Kernel& kernel, const Target& target);

}  // namespace tensorc::compiler
