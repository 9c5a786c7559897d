#include "compiler/parse/syntax.hpp"

#include <algorithm>

#include "kernels/table.hpp"

namespace tensorc::compiler::syntax {

std::size_t Chain::whole_operands() const {
  for (std::size_t n = links.size(); n > 0; --n) {
    if (!is_elementwise(*links[n - 1].op)) return n + 1;
  }
  return 0;
}

bool picks_one_element(const Expression& subscripted) {
  return std::none_of(subscripted.operands.begin() + 1, subscripted.operands.end(), [](const Expression& item) {
    const auto* constant = std::get_if<Constant>(&item.form);
    return std::holds_alternative<Slice>(item.form) || std::holds_alternative<Ellipsis>(item.form) ||
           (constant && constant->value.get_if<kernels::None>());
  });
}

}  // namespace tensorc::compiler::syntax
