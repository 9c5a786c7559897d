#include "compiler/rewrite/distribute.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Op;
using ir::Scalar;

constexpr std::size_t most_terms = 16;
constexpr int deepest_product = 2;

/// The shortest sum among the free products in a value that another grouping could make cheaper. Those have no factor
/// with all their variables, since that would have to be read in any grouping.
double shortest_sum_in(const Scalar& value, const IsFree& is_free, int depth = 0) {
  double shortest = std::numeric_limits<double>::infinity();
  for (const Definition& tensor : ir::tensors_in(value)) {
    const std::optional<Contraction> product = is_free(tensor) ? as_contraction(tensor) : std::nullopt;
    if (!product) continue;
    const auto whole = std::ranges::find_if(product->factors, [&](const Scalar& factor) {
      return points_in(product->extents, factor.variables()) == points_in(product->extents);
    });
    if (whole == product->factors.end()) {
      shortest = std::min(shortest, points_in(tensor.reduced()));
    } else if (depth < deepest_product) {
      shortest = std::min(shortest, shortest_sum_in(*whole, is_free, depth + 1));
    }
  }
  return shortest;
}

/// With U of m x k, V of k x n and X of n x t, U @ (V @ X) is less work than (U @ V) @ X if 1/k + 1/t > 1/m + 1/n.
/// `factor` is the m x n one.
bool may_gain_by_regrouping(const Contraction& sum, const Scalar& factor, double k) {
  const VariableSet axes = first_variables(sum.rank);
  const auto inverse = [&](VariableSet variables) { return 1 / points_in(sum.extents, variables); };
  const VariableSet own = factor.variables();
  return std::isfinite(k) && 1 / k + inverse(~own) > inverse(own & axes) + inverse(own & ~axes);
}

/// What `value` adds up, looking through the free maps that it reads.
std::vector<Scalar> terms_of(const Scalar& value, const IsFree& is_free) {
  std::vector<Scalar> terms;
  for (std::vector<Scalar> open{value}; !open.empty();) {
    const Scalar whole = open.back();
    open.pop_back();
    const bool is_negated = whole.op() == Op::neg;
    const Scalar term = is_negated ? whole.operand(0) : whole;
    const auto signed_as = [&](const Scalar& part, bool flips) {
      return is_negated != flips ? ir::unary(Op::neg, part) : part;
    };
    const bool has_room = terms.size() + open.size() < most_terms;
    if (has_room && (term.op() == Op::add || term.op() == Op::sub)) {
      open.insert(open.end(), {signed_as(term.operand(1), term.op() == Op::sub), signed_as(term.operand(0), false)});
    } else if (has_room && term.op() == Op::load && term.tensor().kind() == Definition::Kind::map &&
               is_free(term.tensor()) &&
               (term.tensor().body().op() == Op::add || term.tensor().body().op() == Op::sub)) {
      open.push_back(signed_as(ir::substitute(term.tensor().body(), term.subscripts()), false));
    } else {
      terms.push_back(whole);
    }
  }
  return terms;
}

Definition sum_of(const Definition& like, const std::vector<Scalar>& terms) {
  Scalar sum = terms.front();
  for (std::size_t n = 1; n < terms.size(); ++n) sum = ir::binary(Op::add, sum, terms[n]);
  return simplify(Definition::map(like.name(), like.shape(), sum));
}

/// A term of a map as a contraction over the map's axes, if it is a free sum times anything.
std::optional<Contraction> as_product_term(const Scalar& term, const Definition& map, const IsFree& is_free) {
  Contraction product{map.name(), map.dtype(), map.rank(), map.shape()};
  product.multiply(term);
  for (std::size_t factor = 0; factor < product.factors.size(); ++factor) {
    const std::optional<Definition> tensor = product.tensor_of(factor);
    if (tensor && tensor->kind() == Definition::Kind::reduce && is_free(*tensor) && product.expand(factor))
      return product;
  }
  return std::nullopt;
}

/// The product of all factors but one.
Scalar without(Contraction product, const Scalar& factor) {
  product.factors.erase(std::ranges::find(product.factors, factor));
  if (product.factors.empty()) product.factors.push_back(ir::constant(true, product.dtype));
  product.conditions.clear();
  return product.body();
}

std::optional<Definition> joined(const Contraction& a, const Contraction& b) {
  if (a.extents != b.extents || !std::ranges::is_permutation(a.conditions, b.conditions)) return std::nullopt;
  const auto shared = std::ranges::find_if(a.factors, [&](const Scalar& factor) {
    return factor.variables() >> a.rank != 0 && std::ranges::count(b.factors, factor) > 0;
  });
  if (shared == a.factors.end()) return std::nullopt;
  const Scalar rest = ir::binary(Op::add, without(a, *shared), without(b, *shared));
  // k * k - 2 * q * k has no fewer terms as k * (k - 2 * q), and is then no product of matrices.
  if (std::ranges::count(rest.operands(), rest.variables(), &Scalar::variables) == 0) return std::nullopt;
  return Contraction{a.name, a.dtype, a.rank, a.extents, {*shared, rest}, a.conditions}.definition();
}

}  // namespace

std::optional<Definition> push_factors_in(const Definition& sum, const IsFree& is_free, bool has_blocks) {
  const std::optional<Contraction> whole = sum.kind() == Definition::Kind::reduce ? as_contraction(sum) : std::nullopt;
  for (std::size_t factor = 0; whole && factor < whole->factors.size(); ++factor) {
    std::vector<Scalar> terms = terms_of(whole->factors[factor], is_free);
    const auto may_gain = [&](const Scalar& term) {
      return (has_blocks && term.variables() != whole->factors[factor].variables()) ||
             may_gain_by_regrouping(*whole, whole->factors[factor], shortest_sum_in(term, is_free));
    };
    if (terms.size() < 2 || std::ranges::none_of(terms, may_gain)) continue;
    for (Scalar& term : terms) {
      Contraction part = *whole;
      part.factors.erase(part.factors.begin() + static_cast<std::ptrdiff_t>(factor));
      part.multiply(term);
      // A part that is the same along an axis is computed once.
      std::vector<ir::Index> subscripts = ir::axes_of(sum.shape());
      const Scalar body = part.body();
      for (int axis = 0; axis < sum.rank(); ++axis) {
        if (has_blocks && !body.uses(axis)) std::tie(part.extents[axis], subscripts[axis]) = std::pair(1, 0);
      }
      term = ir::load(part.definition(), subscripts);
    }
    return sum_of(sum, terms);
  }
  return std::nullopt;
}

std::optional<Definition> pull_factor_out(const Definition& map, const IsFree& is_free) {
  if (map.kind() != Definition::Kind::map) return std::nullopt;
  std::vector<Scalar> terms = terms_of(map.body(), is_free);
  if (terms.size() < 2) return std::nullopt;
  std::vector<std::optional<Contraction>> products;
  for (const Scalar& term : terms) products.push_back(as_product_term(term, map, is_free));

  for (std::size_t a = 0; a < terms.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      const std::optional<Definition> both =
          products[a] && products[b] ? joined(*products[a], *products[b]) : std::nullopt;
      if (!both) continue;
      terms[b] = ir::whole_load(*both);
      terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(a));
      return sum_of(map, terms);
    }
  }
  return std::nullopt;
}

}  // namespace tensorc::compiler
