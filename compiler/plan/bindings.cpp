#include "compiler/plan/bindings.hpp"

#include <algorithm>

#include "ir/fail.hpp"
#include "ir/layout.hpp"

namespace tensorc::compiler {

void limit_sizes(ir::loop::SizedKernel& code, const Target& target) {
  if (std::ssize(code.sizes) <= target.most_sizes) return;
  for (ir::loop::Value& value : code.kernel.values) {
    if (value.opcode != ir::loop::Opcode::size || value.target < target.most_sizes) continue;
    const ir::Number number = ir::convert(static_cast<std::int64_t>(code.sizes[value.target]), value.type.element);
    value = {.opcode = ir::loop::Opcode::constant, .type = value.type, .constant = number};
  }
  code.sizes.resize(target.most_sizes);
  code.kernel.sizes.resize(target.most_sizes);
}

void check_binding(std::string_view name, const TensorLayout& layout, const Target& target) {
  if (!target.bindings || ir::offset_range(layout).size() <= target.bindings->most_bytes / size_of(layout.dtype()))
    return;
  fail("'{}' is {}, which passes WebGPU's limit of {} MiB in one binding (maxStorageBufferBindingSize)", name,
       ir::to_string(layout.dtype(), layout.shape()), target.bindings->most_bytes >> 20);
}

void check_bindings(const ir::loop::Kernel& kernel, const Target& target) {
  if (!target.bindings) return;
  using ir::loop::Buffer;
  const auto bound = std::ranges::count(kernel.buffers, Buffer::Space::argument, &Buffer::space);
  if (bound > target.most_arguments) {
    fail("a kernel would bind {} tensors, and WebGPU's limit is {} (maxStorageBuffersPerShaderStage)", bound,
         target.most_arguments);
  }
  std::int64_t shared = 0;
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.space == Buffer::Space::shared) shared += ir::round_up(buffer.size * size_of(buffer.element), 16);
  }
  if (shared > target.local_bytes) {
    fail("a kernel would share {} bytes, and WebGPU's limit is {} (maxComputeWorkgroupStorageSize)", shared,
         target.local_bytes);
  }
}

}  // namespace tensorc::compiler
