#include "kernels/trace.hpp"

#include "ir/fail.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/node.hpp"

namespace tensorc::kernels {

ir::Program trace(const Body& body, std::span<const std::string> names, std::span<const Descriptor> inputs) {
  if (names.size() != inputs.size()) fail("the program takes {} inputs, but got {}", names.size(), inputs.size());
  ir::Program program;
  std::vector<Expr> arguments;
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    program.inputs.push_back(
        ir::Definition::input(names[n], static_cast<int>(n), inputs[n].dtype(), inputs[n].shape()));
    arguments.push_back(to_expr(program.inputs.back()));
  }
  for (const Expr& result : body(arguments)) program.outputs.push_back(to_definition(result));
  if (program.outputs.empty()) fail("the program has no result");

  for (const ir::Definition& definition : ir::definitions_of(program.outputs)) {
    if (definition.kind() != ir::Definition::Kind::input) continue;
    const auto position = static_cast<std::size_t>(definition.position());
    if (position >= inputs.size() || definition != program.inputs[position]) {
      fail("the program uses '{}', which is an input of another trace", definition.name());
    }
  }
  return program;
}

}  // namespace tensorc::kernels
