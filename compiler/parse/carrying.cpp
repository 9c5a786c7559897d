#include "compiler/parse/carrying.hpp"

#include <algorithm>
#include <utility>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/promote.hpp"

namespace tensorc::compiler {

ir::Combiner CarryingCall::combiner_without_function() const {
  if (terms.empty() || identity.size() != terms.size() || parameters != 2 * terms.size()) {
    fail("{}: needs one identity and two parameters for each term, but has {} terms, {} identities and {} parameters",
         name(), terms.size(), identity.size(), parameters);
  }
  ir::Combiner combiner{{}, {}, commutes};
  for (std::size_t n = 0; n < terms.size(); ++n) {
    const kernels::Element* element = kernels::as_element(identity[n]);
    if (element == nullptr || element->scalar.op() != ir::Op::constant)
      fail("{}: an identity must be a literal", name());
    combiner.identity.push_back(kernels::promoted(name(), *element, ir::compute_type(terms[n].dtype())));
  }
  return combiner;
}

std::vector<Expr> CarryingCall::arguments() const {
  const ir::Combiner combiner = combiner_without_function();
  std::vector<Expr> found;
  for (int n = 0; n < 2 * combiner.size(); ++n) found.push_back(kernels::to_expr({.scalar = combiner.parameter(n)}));
  return found;
}

Expr CarryingCall::result(const std::vector<Expr>& combined) const {
  ir::Combiner combiner = combiner_without_function();
  if (combined.size() != terms.size())
    fail("{}: the combiner gives {} components for {} terms", name(), combined.size(), terms.size());
  if (component < 0 || component >= combiner.size()) fail("{}: there is no component {}", name(), component);
  for (int n = 0; n < combiner.size(); ++n) {
    if (const kernels::Element* element = kernels::as_element(combined[n]))
      combiner.combined.push_back(kernels::promoted(name(), *element, combiner.identity[n].dtype()));
  }
  if (!is_well_formed(combiner)) fail("{}: a combiner may use only elementwise ops", name());

  const Sizes& whole = terms.front().extents();
  std::vector<int> axes = kernels::axes_of(name(), terms.front(), axis);
  std::ranges::sort(axes);
  if ((scans || !commutes) && axes.size() != 1) fail("{}: needs just one axis, but got {}", name(), axes.size());
  const Sizes shape = scans ? whole : Sizes(kernels::without(whole, axes));
  Sizes reduced;
  for (const int n : axes) reduced.push_back(whole[n]);
  const kernels::Indices subscripts =
      scans ? ir::axes_of(shape)
            : kernels::merged(ir::axes_of(shape), axes, ir::axes_of(reduced, static_cast<int>(shape.size())));

  std::vector<ir::Scalar> components;
  for (const Expr& term : terms) {
    if (term.extents() != whole)
      fail("{}: the terms have shapes {} and {}", name(), ir::to_string(whole), ir::to_string(term.extents()));
    components.push_back(ir::cast(kernels::at(term, subscripts), ir::compute_type(term.dtype())));
  }
  const ir::Scalar body = ir::tuple(std::move(components));
  const ir::Definition tensor = scans ? ir::Definition::scan(name(), shape, std::move(combiner), axes.front(), body)
                                      : ir::Definition::fold(name(), shape, std::move(combiner), reduced, body);
  return kernels::to_expr(tensor.with_component(component, terms[component].dtype()));
}

}  // namespace tensorc::compiler
