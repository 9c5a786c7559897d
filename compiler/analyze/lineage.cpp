#include "compiler/analyze/lineage.hpp"

#include <map>
#include <utility>

#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {

using ir::Definition;

namespace {

std::vector<Lineage> own_lineages(const Definition& tensor) {
  std::vector<Lineage> axes(tensor.rank());
  for (std::size_t axis = 0; axis < axes.size(); ++axis)
    axes[axis].set((tensor.digest().low + axis) % Lineage().size());
  if (tensor.calls(ir::Routine::posdef)) axes.back() = axes[tensor.rank() - 2];
  return axes;
}

}  // namespace

bool is_map_or_reduction(const Definition& definition) {
  return definition.kind() == Definition::Kind::map || definition.kind() == Definition::Kind::reduce;
}

const std::vector<Lineage>& Lineages::of(const Definition& tensor) {
  // A long program is too deep for recursion.
  for (std::vector<std::pair<Definition, bool>> open{{tensor, false}}; !open.empty();) {
    const auto [next, has_operands] = open.back();
    open.pop_back();
    if (known_.contains(next)) continue;
    if (!is_map_or_reduction(next)) {
      known_.emplace(next, own_lineages(next));
    } else if (has_operands) {
      std::vector<Lineage> variables = in(next.body(), next.domain().size());
      variables.resize(next.rank());
      known_.emplace(next, std::move(variables));
    } else {
      open.emplace_back(next, true);
      for (const Definition& operand : ir::operands_of(next)) open.emplace_back(operand, false);
    }
  }
  return known_.at(tensor);
}

std::vector<Lineage> Lineages::in(const ir::Scalar& value, std::size_t count) {
  std::vector<Lineage> variables(count);
  std::map<VariableSet, int> edges;
  for (const ir::Scalar& node : ir::nodes_of(value)) {
    if (node.op() == ir::Op::inequality) ++edges[node.variables()];
    if (!ir::is_read(node)) continue;
    const std::vector<Lineage>& axes = of(node.tensor());
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
      for (const int variable : members_of(variables_along(node, axis))) variables[variable] |= axes[axis];
    }
  }
  // Two edges may make a diagonal, on which either variable may stand for the other.
  for (const auto& [tied, number] : edges) {
    if (number < 2) continue;
    Lineage shared;
    for (const int variable : members_of(tied)) shared |= variables[variable];
    for (const int variable : members_of(tied)) variables[variable] = shared;
  }
  return variables;
}

}  // namespace tensorc::compiler
