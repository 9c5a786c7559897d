#include "compiler/analyze/seams.hpp"

#include <numeric>

namespace tensorc::compiler {

using ir::Index;

Sizes Seam::cut(Sizes extents) const {
  extents[variable] /= inner;
  extents.insert(extents.begin() + variable + 1, inner);
  return extents;
}

std::vector<Index> Seam::values(const Sizes& extents) const {
  std::vector<Index> values = ir::axes_of(cut(extents));
  values[variable] = values[variable] * inner + values[variable + 1];
  values.erase(values.begin() + variable + 1);
  return values;
}

std::optional<Seam> find_seam(const Index& offset, const Sizes& extents, VariableSet allowed) {
  for (const auto& [coefficient, atom] : offset.terms()) {
    if (atom->kind == Index::Atom::Kind::variable) continue;
    if (const std::optional<Seam> deeper = find_seam(atom->dividend, extents, allowed)) return deeper;
    for (const int variable : members_of(allowed)) {
      Seam seam{variable, atom->divisor / common_divisor(atom->divisor, atom->dividend.coefficient(variable))};
      if (surely(seam.inner == 1) || likely(seam.inner >= extents[variable]) || !divides(seam.inner, extents[variable]))
        continue;
      if (floor_div(atom->dividend.substitute(seam.values(extents)), atom->divisor).is_linear()) return seam;
    }
  }
  return std::nullopt;
}

}  // namespace tensorc::compiler
