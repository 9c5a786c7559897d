#include "kernels/derivative/accumulate.hpp"

#include <algorithm>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/derivative/preimage.hpp"
#include "kernels/fold.hpp"

namespace tensorc::kernels::derivative {
namespace {

bool uses_only(const Scalar& value, std::uint64_t variables) { return (value.variables() & ~variables) == 0; }

/// The reads that a value is the product of, with constants, if it is no more than that.
std::optional<std::vector<Scalar>> factors_of(const Scalar& value) {
  std::vector<Scalar> factors;
  for (const Scalar& node : ir::nodes_of(value)) {
    switch (node.op()) {
      case Op::load: factors.push_back(node); break;
      case Op::constant:
      case Op::cast:
      case Op::neg:
      case Op::conj:
      case Op::mul: break;
      default: return std::nullopt;
    }
  }
  return factors;
}

/// A factor with zeros where the guard hides it, as far as its own variables tell. It is a tensor, so that the product
/// stays one of tensors.
Scalar hidden_by(const Guard& guard, const Scalar& factor, const Shape& domain) {
  const Guard own = conditions_that(guard, [&](const Condition& condition) {
    return condition.hides && uses_only(condition.holds, factor.variables());
  });
  if (own.empty() || !is_safe_anywhere(factor)) return factor;
  return outlined(factor.tensor().name(), masked(factor, own), domain);
}

/// The term with as few selections as keep NaN out. The seed is 0 where its guard does not hold, so a multiple of it
/// needs none. A product of matrices must have none around its terms, or no library could compute it.
Scalar selected(const Terms& terms, bool sums) {
  const auto& [value, guard] = terms.term;
  const std::span<const Condition> own = std::span(guard).subspan(terms.seed.guard.size());
  std::optional<std::vector<Scalar>> factors = factors_of(value);
  if (!factors || std::erase(*factors, terms.seed.value) == 0 ||
      !std::ranges::all_of(own, is_safe_anywhere, &Condition::holds))
    return masked(value, guard);
  const auto widens = [&](const Scalar& factor) { return !uses_only(factor, terms.seed.value.variables()); };
  if (!factors->empty() && !(sums && std::ranges::any_of(*factors, widens))) return masked(value, guard);
  const Scalar product = ir::rewrite(value, [&](const Scalar& node) {
    const bool is_other = node.op() == Op::load && node != terms.seed.value;
    return is_other ? hidden_by(terms.seed.guard, node, terms.domain) : node;
  });
  return masked(product, own);
}

/// The sum over the free variables, computed once for all axes on which it does not depend.
Definition summed(const std::string& name, const Shape& shape, const Shape& free, const Scalar& term) {
  if (free.empty()) return stored(name, shape, term);
  Shape kept;
  std::vector<Index> subscripts;
  std::vector<Index> renumbered;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    renumbered.push_back(Index::axis(static_cast<int>(kept.size()), shape[axis]));
    if (!term.uses(axis) && shape[axis] > 1) continue;
    kept.push_back(shape[axis]);
    subscripts.push_back(Index::axis(axis, shape[axis]));
  }
  std::ranges::copy(ir::axes_of(free, static_cast<int>(kept.size())), std::back_inserter(renumbered));
  const Definition sum = Definition::reduce(name, kept, Op::add, free, ir::substitute(term, renumbered));
  return stored(name, shape, ir::load(sum, subscripts));
}

std::vector<std::optional<Index>> known_subscripts(const Scalar& read) {
  if (read.op() == Op::load) return {read.subscripts().begin(), read.subscripts().end()};
  std::vector<std::optional<Index>> subscripts;
  for (const Scalar& subscript : read.operands()) subscripts.push_back(as_index(subscript));
  return subscripts;
}

}  // namespace

Definition stored(const std::string& name, const Shape& shape, const Scalar& body) {
  const bool copies = body.op() == Op::load && body.tensor().shape() == shape && body == ir::whole_load(body.tensor());
  return copies ? body.tensor() : Definition::map(name, shape, body);
}

Scalar outlined(const std::string& name, const Scalar& value, const Shape& domain) {
  Shape shape;
  std::vector<Index> subscripts;
  std::vector<Index> renumbered;
  for (int variable = 0; variable < std::ssize(domain); ++variable) {
    renumbered.push_back(Index::axis(static_cast<int>(shape.size()), domain[variable]));
    if (!value.uses(variable)) continue;
    shape.push_back(domain[variable]);
    subscripts.push_back(Index::axis(variable, domain[variable]));
  }
  return ir::load(Definition::map(name, shape, ir::substitute(value, renumbered)), subscripts);
}

std::string cotangent_name(const Definition& tensor) {
  return tensor.name().starts_with("d_") ? tensor.name() : "d_" + tensor.name();
}

Cotangent accumulated(const Scalar& read, const Terms& terms) {
  const Shape& shape = read.tensor().shape();
  const std::vector<std::optional<Index>> subscripts = known_subscripts(read);
  const Preimage preimage = preimage_of(terms.domain, subscripts, shape);
  const auto moved = [&](const Scalar& value) { return ir::substitute(value, preimage.point); };

  Guard guard;
  for (const Index& constraint : preimage.constraints) guard.push_back({ir::inequality(constraint)});
  const Guard exists = guard;
  for (const Condition& condition : terms.term.guard) guard.push_back({moved(condition.holds), condition.hides});
  Guard arrives;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!subscripts[axis])
      arrives.push_back({equals(moved(read.operand(axis)), ir::index_value(Index::axis(axis, shape[axis])))});
  }
  guard.insert(guard.end(), arrives.begin(), arrives.end());

  const Scalar term = arrives.empty() ? masked(moved(selected(terms, !preimage.free.empty())), exists)
                                      : masked(moved(terms.term.value), guard);
  const std::uint64_t axes = shape.size() < ir::max_variables ? (std::uint64_t{1} << shape.size()) - 1 : ~0ULL;
  return {summed(cotangent_name(read.tensor()), shape, preimage.free, term),
          conditions_that(guard, [&](const Condition& condition) { return uses_only(condition.holds, axes); })};
}

}  // namespace tensorc::kernels::derivative
