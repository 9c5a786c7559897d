#include "compiler/analyze/variables.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <functional>

namespace tensorc::compiler {

std::vector<int> members_of(VariableSet variables) {
  std::vector<int> members;
  for (; variables != 0; variables &= variables - 1) members.push_back(std::countr_zero(variables));
  return members;
}

double points_in(const Sizes& extents, VariableSet variables) {
  double points = 1;
  for (const int variable : members_of(variables & first_variables(extents.size()))) {
    points *= estimate(extents[variable]);
  }
  return points;
}

std::vector<int> by_stride(std::vector<int> variables, const ir::Index& offset) {
  std::ranges::stable_sort(variables, std::greater(),
                           [&](int variable) { return magnitude(offset.coefficient(variable)); });
  return variables;
}

ir::Zone projection(const ir::Zone& zone, const std::vector<int>& variables) {
  const ChosenAxes axes(variables, zone.extents());
  return zone.image(axes.subscripts, axes.shape);
}

ir::Zone results_of(const ir::Definition& definition, const ir::Zone& zone) {
  if (definition.is_scatter()) return ir::Zone(definition.shape());
  return zone.image(ir::axes_of(definition.shape()), definition.shape());
}

ChosenAxes::ChosenAxes(const std::vector<int>& variables, const Sizes& domain) : renaming(domain.size()) {
  for (const int variable : variables) {
    renaming[variable] = ir::Index::axis(static_cast<int>(shape.size()), domain[variable]);
    subscripts.push_back(ir::Index::axis(variable, domain[variable]));
    shape.push_back(domain[variable]);
  }
}

}  // namespace tensorc::compiler
