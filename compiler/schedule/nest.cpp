#include "compiler/schedule/nest.hpp"

namespace tensorc::compiler {
namespace {

ir::Scalar followed_by(std::vector<ir::Scalar> values, std::span<const ByProduct> results) {
  for (const ByProduct& result : results) values.push_back(result.value);
  return ir::tuple(std::move(values));
}

}  // namespace

ir::Scalar Nest::values() const {
  if (companions.empty() && column_sums.empty()) return value;
  return followed_by(followed_by({value}, companions).operands(), column_sums);
}

Guarded Nest::terms_of(const ir::Definition& reduction) const {
  Guarded terms = split_term(reduction);
  if (reduction == carrier) terms.value = followed_by(ir::components_of(terms.value), at_terms);
  return terms;
}

}  // namespace tensorc::compiler
