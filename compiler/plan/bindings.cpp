#include "compiler/plan/bindings.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

int tensors_read_by(const Scalar& value) {
  ir::NodeSet<Definition> tensors;
  for (const Scalar& node : ir::nodes_of(value)) {
    if (ir::is_read(node)) tensors.insert(node.tensor());
  }
  return static_cast<int>(tensors.size());
}

/// A read that stays inside its tensor without the selects that were above it.
Scalar safe_anywhere(const Scalar& node) {
  if (node.op() == Op::load) return masked(within_bounds(node), node);
  if (node.op() != Op::gather) return node;
  std::vector<Scalar> subscripts;
  for (const Scalar& subscript : node.operands())
    subscripts.push_back(ir::clamped(subscript, node.tensor().shape()[subscripts.size()]));
  return ir::with_operands(node, std::move(subscripts));
}

/// Part of a definition's body, as a load from a map over the variables that it uses.
Scalar stored_part(const Scalar& part, const Definition& whole) {
  const Shape domain = whole.domain();
  Shape shape;
  std::vector<Index> subscripts;
  std::vector<Index> renaming(domain.size());
  for (int variable = 0; variable < std::ssize(domain); ++variable) {
    if (!part.uses(variable)) continue;
    renaming[variable] = Index::axis(static_cast<int>(shape.size()), domain[variable]);
    subscripts.push_back(Index::axis(variable, domain[variable]));
    shape.push_back(domain[variable]);
  }
  const Scalar body = ir::rewrite(ir::substitute(part, renaming), safe_anywhere);
  return ir::load(simplify(Definition::map("part of " + whole.name(), shape, body)), subscripts);
}

}  // namespace

ir::Program limit_bindings(const ir::Program& program, const Target& target) {
  if (!target.is_gpu()) return program;
  const int most_reads = target.most_arguments - 1;
  return ir::rewrite(program, [&](const Definition& /*original*/, const Definition& current) {
    if (tensors_read_by(current.body()) <= most_reads) return current;
    return current.with_body(ir::rewrite(current.body(), [&](Scalar node) {
      while (tensors_read_by(node) > most_reads) {
        std::vector<Scalar> operands = node.operands();
        Scalar& largest = *std::ranges::max_element(operands, {}, tensors_read_by);
        if (tensors_read_by(largest) < 2) break;
        largest = stored_part(largest, current);
        node = ir::with_operands(node, std::move(operands));
      }
      return node;
    }));
  });
}

void limit_sizes(ir::loop::SizedKernel& code, const Target& target) {
  if (std::ssize(code.sizes) <= target.most_sizes) return;
  for (ir::loop::Value& value : code.kernel.values) {
    if (value.opcode != ir::loop::Opcode::size || value.target < target.most_sizes) continue;
    const ir::Number number = ir::convert(code.sizes[value.target], value.type.element);
    value = {.opcode = ir::loop::Opcode::constant, .type = value.type, .constant = number};
  }
  code.sizes.resize(target.most_sizes);
  code.kernel.sizes.resize(target.most_sizes);
}

void check_binding(std::string_view name, const Descriptor& layout, const Target& target) {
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
