#include "compiler/plan/layouts.hpp"

#include "compiler/plan/plan.hpp"

namespace tensorc::compiler {

Layouts::Layouts(const ir::Program& program, std::span<const Descriptor> inputs, std::span<const Descriptor> outputs) {
  // A tensor that is given twice stays where it is first given, and is copied from there.
  for (std::size_t n = 0; n < inputs.size(); ++n) given_.emplace(program.inputs[n], inputs[n]);
  for (std::size_t n = 0; n < outputs.size(); ++n) given_.emplace(program.outputs[n], outputs[n]);
}

Descriptor Layouts::of(const ir::Definition& tensor) const {
  const auto found = given_.find(tensor);
  return found != given_.end() ? found->second : temporary(tensor);
}

Descriptor Layouts::temporary(const ir::Definition& tensor) {
  return {tensor.dtype(), tensor.shape(), {}, workspace_alignment};
}

}  // namespace tensorc::compiler
