#include "kernels/derivative/accumulate.hpp"

#include <algorithm>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/derivative/preimage.hpp"
#include "kernels/derivative/windows.hpp"
#include "kernels/fold.hpp"
#include "kernels/scatter.hpp"

namespace tensorc::kernels::derivative {
namespace {

/// A gather's adjoint compares each element's place with this many subscripts at most. Past that it is a scatter.
constexpr std::int64_t most_compared_subscripts = 4;

/// A factor with zeros where the guard hides it, as far as its own variables tell. It is a tensor, so that the product
/// stays one of tensors.
Scalar hidden_by(const Guard& guard, const Scalar& factor, const Sizes& domain) {
  const Guard own = conditions_that(projected(guard, factor.variables()), &Condition::hides);
  if (own.empty() || !ir::reads_only_inside(factor)) return factor;
  return outlined(factor.tensor().name(), masked(factor, own), domain);
}

/// The term with as few selections as keep NaN out. The seed is 0 where its guard does not hold, so a multiple of it
/// needs none. A product of matrices must have none around its terms, or no library could compute it.
Scalar selected(const Terms& terms, bool sums) {
  const auto& [value, guard] = terms.term;
  const std::span<const Condition> own = std::span(guard).subspan(terms.seed.guard.size());
  std::optional<std::vector<Scalar>> factors = factors_of(value);
  if (!factors || std::erase(*factors, terms.seed.value) == 0 ||
      !std::ranges::all_of(own, ir::reads_only_inside, &Condition::holds))
    return masked(value, guard);
  const auto widens = [&](const Scalar& factor) { return !uses_only(factor, terms.seed.value.variables()); };
  if (!factors->empty() && !(sums && std::ranges::any_of(*factors, widens))) return masked(value, guard);
  const Scalar product = ir::rewrite(value, [&](const Scalar& node) {
    const bool is_other = node.op() == Op::load && node != terms.seed.value;
    return is_other ? hidden_by(terms.seed.guard, node, terms.domain) : node;
  });
  return masked(product, own);
}

std::uint64_t first_variables(std::size_t count) {
  return count < ir::max_variables ? (std::uint64_t{1} << count) - 1 : ~std::uint64_t{0};
}

/// The sum over the free variables where `exists` holds. It is computed once for all axes on which its terms do not
/// depend, so the adjoint of `A[0, j]` is a sum for each j, put into a row of zeros.
Definition summed(const std::string& name, const Sizes& shape, const Sizes& free, const Scalar& term,
                  const Guard& exists) {
  if (free.empty()) return stored(name, shape, masked(term, exists));
  std::uint64_t needed = term.variables() | ~first_variables(shape.size());
  for (const Condition& constraint : exists) {
    if (!uses_only(constraint.holds, first_variables(shape.size()))) needed |= constraint.holds.variables();
  }
  Guard inside;
  Guard outside;
  for (const Condition& constraint : exists)
    (uses_only(constraint.holds, needed) ? inside : outside).push_back(constraint);

  Sizes kept;
  std::vector<Index> subscripts;
  std::vector<Index> renumbered;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    renumbered.push_back(Index::axis(static_cast<int>(kept.size()), shape[axis]));
    if ((needed >> axis & 1U) == 0 && shape[axis] > 1) continue;
    kept.push_back(shape[axis]);
    subscripts.push_back(Index::axis(axis, shape[axis]));
  }
  std::ranges::copy(ir::axes_of(free, static_cast<int>(kept.size())), std::back_inserter(renumbered));
  const Scalar body = ir::substitute(masked(term, inside), renumbered);
  return stored(name, shape,
                masked(ir::load(Definition::reduce(name, kept, Op::add, free, body), subscripts), outside));
}

std::vector<std::optional<Index>> known_subscripts(const Scalar& read) {
  if (read.op() == Op::load) return {read.subscripts().begin(), read.subscripts().end()};
  std::vector<std::optional<Index>> subscripts;
  for (const Scalar& subscript : read.operands()) subscripts.push_back(as_index(subscript));
  return subscripts;
}

/// Whether any point reads an element. The axes that have no part in that are left out of the count.
Condition is_gathered(const Scalar& gather, const Sizes& domain) {
  const std::uint64_t deciding = deciding_variables(gather);
  ir::Scatter readers{gather.tensor().shape(), domain, gather.operands(), ir::constant(true, DType::i32)};
  for (std::size_t axis = 0; axis < readers.shape.size(); ++axis) {
    if (uses_only(readers.subscripts[axis], deciding)) continue;
    readers.shape[axis] = 1;
    readers.subscripts[axis] = ir::index_value(0);
  }
  for (int variable = 0; variable < std::ssize(domain); ++variable) {
    if ((deciding >> variable & 1U) == 0) readers.domain[variable] = 1;
  }
  const Definition counts = scatter("readers", std::move(readers), ir::constant(true, DType::boolean));
  return {negation(equals(ir::whole_load(counts), ir::zero(DType::i32)))};
}

Cotangent scattered(const Scalar& gather, const Terms& terms) {
  const auto& [value, guard] = terms.term;
  const std::string name = cotangent_name(gather.tensor());
  ir::Scatter parts{gather.tensor().shape(), terms.domain, gather.operands(), selected(terms, false)};
  if (guard.empty() || std::ranges::all_of(parts.subscripts, ir::reads_only_inside))
    return {scatter(name, parts, ir::constant(true, DType::boolean)), {is_gathered(gather, terms.domain)}};
  parts.term = masked(value, std::span(guard).subspan(1));
  return {scatter(name, parts, guard.front().holds)};
}

/// Sums the terms at the points that read each element.
Cotangent over_preimage(const Scalar& read, const Terms& terms, const Preimage& preimage) {
  const Sizes& shape = read.tensor().shape();
  const std::vector<std::optional<Index>> subscripts = known_subscripts(read);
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

  const Scalar term = arrives.empty() ? moved(selected(terms, !preimage.free.empty()))
                                      : masked(moved(terms.term.value), std::span(guard).subspan(exists.size()));
  return {summed(cotangent_name(read.tensor()), shape, preimage.free, term, exists),
          without_repeats(projected(guard, first_variables(shape.size())), shape)};
}

/// Those that several factors use. While they are the summed ones, a sum of the product is one of matrices.
std::uint64_t shared_variables(const Scalar& term) {
  std::uint64_t used = 0;
  std::uint64_t shared = 0;
  for (const Scalar& factor : factors_of(term).value_or(std::vector<Scalar>{})) {
    shared |= used & factor.variables();
    used |= factor.variables();
  }
  return shared;
}

}  // namespace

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

std::uint64_t deciding_variables(const Scalar& gather) {
  std::uint64_t deciding = 0;
  for (const Scalar& subscript : gather.operands()) deciding |= subscript.op() == Op::index ? 0 : subscript.variables();
  return deciding;
}

Definition stored(const std::string& name, const Sizes& shape, const Scalar& body) {
  return ir::is_whole_load(body, shape) ? body.tensor() : Definition::map(name, shape, body);
}

Scalar outlined(const std::string& name, const Scalar& value, const Sizes& domain) {
  Sizes shape;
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
  const Sizes& shape = read.tensor().shape();
  const Preimage preimage =
      preimage_of(terms.domain, known_subscripts(read), shape, shared_variables(terms.term.value));
  if (read.op() == Op::gather) {
    if (ir::element_count(preimage.free) <= most_compared_subscripts) return over_preimage(read, terms, preimage);
    const std::optional<Cotangent> sums = through_diagonals(read, terms);
    return sums ? *sums : scattered(read, terms);
  }
  std::optional<Cotangent> found = through_windows(read, terms, preimage);
  if (!found) found = through_phases(read, terms);
  Cotangent sums = found ? *found : over_preimage(read, terms, preimage);
  std::ranges::copy(reach_of_windows(read), std::back_inserter(sums.guard));
  return sums;
}

}  // namespace tensorc::kernels::derivative
