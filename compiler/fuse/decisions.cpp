#include "compiler/fuse/decisions.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

using ir::Definition;
using ir::Op;
using ir::Scalar;

bool is_decision(const Scalar& node) {
  if (node.op() != Op::sign && !ir::is_comparison(node.op())) return false;
  const auto is_infinite = [](const Scalar& side) {
    return side.op() == Op::constant && std::isinf(ir::as_complex(side.value()).real());
  };
  return ir::is_inexact(node.operand(0).dtype()) && std::ranges::none_of(node.operands(), is_infinite) &&
         (node.op() == Op::sign || node.operand(0) != node.operand(1));
}

bool compares_results(const Scalar& node) {
  const auto is_computed = [](const Scalar& side) {
    return std::ranges::any_of(ir::tensors_in(side),
                               [](const Definition& tensor) { return tensor.kind() != Definition::Kind::input; });
  };
  return ir::is_comparison(node.op()) && is_decision(node) && std::ranges::all_of(node.operands(), is_computed);
}

ir::NodeSet<Scalar> deciding_nodes(const Scalar& body, const IsDecision& counts) {
  ir::NodeSet<Scalar> deciding;
  const std::vector<Scalar> nodes = ir::nodes_of(body);
  for (const Scalar& node : std::views::reverse(nodes)) {
    if (counts(node) || deciding.contains(node)) deciding.insert(node.operands().begin(), node.operands().end());
  }
  return deciding;
}

ir::NodeSet<Definition> deciding_tensors(const std::vector<Definition>& definitions, const IsDecision& counts) {
  ir::NodeSet<Definition> deciding;
  for (const Definition& reader : std::views::reverse(definitions)) {
    if (reader.kind() == Definition::Kind::input) continue;
    const ir::NodeSet<Scalar> nodes = deciding_nodes(reader.body(), counts);
    for (const Scalar& node : ir::nodes_of(reader.body())) {
      if (ir::is_read(node) && (deciding.contains(reader) || nodes.contains(node))) deciding.insert(node.tensor());
    }
  }
  return deciding;
}

}  // namespace tensorc::compiler
