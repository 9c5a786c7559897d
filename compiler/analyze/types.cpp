#include "compiler/analyze/types.hpp"

#include <vector>

#include <fmt/format.h>

#include "ir/fail.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

[[noreturn]] void refuse_type(DType dtype, std::string_view user, const Target& target) {
  std::vector<std::string_view> names;
  for (int n = 0; n <= static_cast<int>(DType::c128); ++n) {
    if (target.types.has(static_cast<DType>(n))) names.push_back(name_of(static_cast<DType>(n)));
  }
  fail("{} needs the type {}, which {} lacks; its types are {}", user, name_of(dtype), target.architecture,
       fmt::join(names, " "));
}

}  // namespace

void require_types(const ir::Program& program, const Target& target) {
  if (target.types == TypeSet::all()) return;
  for (const ir::Definition& tensor : ir::definitions_of(program.outputs)) {
    const bool is_input = tensor.kind() == ir::Definition::Kind::input;
    if (!target.types.has(tensor.dtype()))
      refuse_type(tensor.dtype(), is_input ? "the input " + tensor.name() : "the program", target);
    if (is_input) continue;
    for (const ir::Scalar& node : ir::nodes_of(tensor.body())) {
      if (node.dtype() != DType::i64 && !target.types.has(node.dtype()))
        refuse_type(node.dtype(), "the program", target);
    }
  }
}

}  // namespace tensorc::compiler
