#include "compiler/algebra/chain.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/analyze/variables.hpp"
#include "ir/types.hpp"
#include "tensorc/ops.hpp"

namespace tensorc::compiler::algebra {

Factor Factor::of(Operator action, std::string_view name, const Matrix& subject, bool is_hermitian) {
  const auto key_for = [&](bool is_adjoint) {
    return (ir::Hasher() << ir::digest_of(name) << subject.digest() << is_adjoint).digest();
  };
  return {.shape = subject.shape(),
          .key = key_for(false),
          .adjoint_key = key_for(!is_hermitian),
          .action = std::make_shared<const Operator>(std::move(action)),
          .terms = {}};
}

double Factor::count() const { return points_in(shape, first_variables(shape.size() - 2)); }

Factor Factor::adjoint() const {
  if (key == adjoint_key) return *this;
  Factor other = *this;
  std::swap(other.shape[shape.size() - 2], other.shape.back());
  std::swap(other.key, other.adjoint_key);
  other.is_adjoint = !is_adjoint;
  if (matrix) other.matrix = matrix->adjoint();
  for (Chain& term : other.terms) term = term.adjoint();
  return other;
}

void Chain::append(const Chain& other) {
  factors.insert(factors.end(), other.factors.begin(), other.factors.end());
  scales.insert(scales.end(), other.scales.begin(), other.scales.end());
  inverses.insert(inverses.end(), other.inverses.begin(), other.inverses.end());
}

Chain Chain::adjoint() const {
  Chain other{.inverses = inverses};
  for (const Factor& factor : std::views::reverse(factors)) other.factors.push_back(factor.adjoint());
  for (const Expr& scale : scales) other.scales.push_back(ir::is_complex(scale.dtype()) ? conj(scale) : scale);
  return other;
}

bool Chain::is_plain() const {
  return factors.size() <= 1 && !has_operator() && (factors.empty() || factors[0].terms.empty());
}

bool Chain::has_operator() const {
  return !inverses.empty() || std::ranges::any_of(factors, [](const Factor& factor) {
    return factor.action || std::ranges::any_of(factor.terms, &Chain::has_operator);
  });
}

ir::Digest key_of(std::span<const Factor> factors, bool is_adjoint) {
  ir::Hasher hasher;
  for (std::size_t n = 0; n < factors.size(); ++n)
    hasher << (is_adjoint ? factors[factors.size() - 1 - n].adjoint_key : factors[n].key);
  return hasher.digest();
}

}  // namespace tensorc::compiler::algebra
