#include "compiler/rewrite/rounding.hpp"

#include <optional>

#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;

struct Casts {
  std::optional<DType> to{};  ///< The type that all uses so far convert to, if there is one.
  int uses = 0;

  void note(std::optional<DType> dtype) { to = uses++ == 0 || to == dtype ? dtype : std::nullopt; }
};

ir::NodeMap<Definition, Casts> casts_in(const ir::Program& program) {
  ir::NodeMap<Definition, Casts> casts;
  for (const Definition& output : program.outputs) casts[output].note(std::nullopt);
  for (const Definition& reader : ir::definitions_of(program.outputs)) {
    if (reader.kind() == Definition::Kind::input) continue;
    if (ir::is_read(reader.body())) casts[reader.body().tensor()].note(std::nullopt);
    for (const Scalar& node : ir::nodes_of(reader.body())) {
      for (const Scalar& operand : node.operands()) {
        const bool narrows = node.op() == ir::Op::cast && operand.op() == ir::Op::load &&
                             size_of(node.dtype()) < size_of(operand.dtype());
        if (ir::is_read(operand)) casts[operand.tensor()].note(narrows ? std::optional(node.dtype()) : std::nullopt);
      }
    }
  }
  return casts;
}

}  // namespace

ir::Program round_before_storing(const ir::Program& program) {
  const ir::NodeMap<Definition, Casts> casts = casts_in(program);
  ir::NodeMap<Definition, Definition> rounded;
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    const auto reads_rounded = [&](const Scalar& node) {
      if (node.op() != ir::Op::cast || node.operand(0).op() != ir::Op::load) return node;
      const auto found = rounded.find(node.operand(0).tensor());
      return found == rounded.end() ? node : ir::load(found->second, node.operand(0).subscripts());
    };
    Definition tensor = rounded.empty() ? current : current.with_body(ir::rewrite(current.body(), reads_rounded));
    const auto& [to, uses] = casts.at(original);
    if (to && uses > 1 && tensor.kind() == Definition::Kind::map)
      rounded.emplace(tensor, tensor.with_body(ir::cast(tensor.body(), *to)));
    return tensor;
  });
}

}  // namespace tensorc::compiler
