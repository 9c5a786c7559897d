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
  const bool is_optional = dtype == DType::f16 && target.language == Target::Language::wgsl;
  fail("{} needs the type {}, which {} lacks; its types are {}: convert to one with astype first{}", user,
       name_of(dtype), target.architecture, fmt::join(names, " "), is_optional ? ", or use the target wgsl-f16" : "");
}

}  // namespace

void require_types(const ir::Program& program, const Target& target) {
  if (target.types == TypeSet::all()) return;
  for (const ir::Definition& tensor : ir::definitions_of(program.outputs)) {
    const bool is_input = tensor.kind() == ir::Definition::Kind::input;
    if (is_input && !target.types.has(tensor.dtype()))
      refuse_type(tensor.dtype(), "the input " + tensor.name(), target);
    if (is_input) continue;
    for (const ir::Scalar& node : ir::nodes_of(tensor.body())) {
      const bool may_be_narrowed = node.dtype() == DType::i64 || node.dtype() == DType::u64;
      if (!may_be_narrowed && !target.types.has(node.dtype())) refuse_type(node.dtype(), "the program", target);
    }
  }
}

}  // namespace tensorc::compiler
