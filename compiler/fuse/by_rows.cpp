#include "compiler/fuse/by_rows.hpp"

#include <algorithm>
#include <numeric>

#include "compiler/analyze/absorb.hpp"
#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/fuse/members.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;

/// The variable of a reduction that its rows would run along: the last of the longest.
int swept_variable(const Definition& reduction) {
  const Shape domain = typical(reduction.domain());
  const auto last = static_cast<int>(domain.size()) - 1;
  const auto longest = std::max_element(domain.rbegin(), domain.rend() - reduction.rank());
  return domain.back() >= fewest_swept && !is_sum_of_products(reduction)
             ? last
             : last - static_cast<int>(longest - domain.rbegin());
}

/// A term in the type that it is summed in. A product stays one, of its widened factors.
ir::Scalar computed_term(const ir::Scalar& term) {
  if (!ir::is_half(term.dtype())) return term;
  if (term.op() == ir::Op::select)
    return ir::select(term.operand(0), computed_term(term.operand(1)), as_computed(term.operand(2)));
  std::vector<ir::Scalar> factors = factors_in(term);
  std::ranges::transform(factors, factors.begin(), as_computed);
  return product_of(factors, DType::f32);
}

/// The variables that the rows keep, as their axes. In a product, those that its matrix lacks come last.
std::vector<int> kept_variables(const Definition& reduction) {
  const Sizes domain = reduction.domain();
  std::vector<int> variables(domain.size());
  std::iota(variables.begin(), variables.end(), 0);
  std::erase(variables, swept_variable(reduction));
  const std::vector<ir::Scalar> factors = factors_in(split_term(reduction).value);
  const ir::Scalar matrix =
      std::ranges::max(factors, {}, [&](const ir::Scalar& factor) { return points_in(domain, factor.variables()); });
  const auto place_of = [&](int variable) { return variable >= reduction.rank() ? 0 : matrix.uses(variable) ? 1 : 2; };
  if (is_sum_of_products(reduction)) std::ranges::stable_sort(variables, {}, place_of);
  return variables;
}

Definition row_by_row(const Definition& reduction) {
  const Sizes domain = reduction.domain();
  const int swept = swept_variable(reduction);
  std::vector<int> variables = kept_variables(reduction);
  const ChosenAxes rows(variables, domain);
  variables.push_back(swept);
  const ir::Scalar term = ir::substitute(reduction.body(), ChosenAxes(variables, domain).renaming);
  const Definition each = simplify(reduction.with_domain(rows.shape, {domain[swept]}, computed_term(term)));

  // The results keep the order that they have in the rows, and a view puts it right.
  variables.pop_back();
  const auto reduced =
      std::ranges::stable_partition(variables, [&](int variable) { return variable < reduction.rank(); });
  const ChosenAxes results({variables.begin(), reduced.begin()}, domain);
  const ChosenAxes rest(variables, domain);
  const Sizes others(rest.shape.begin() + reduction.rank(), rest.shape.end());
  Definition all = simplify(
      reduction.with_domain(results.shape, others, ir::substitute(ir::load(each, rows.subscripts), rest.renaming)));
  const ir::Scalar element = ir::cast(ir::load(all, results.subscripts), reduction.dtype());
  return element == ir::whole_load(all) ? all : Definition::map(reduction.name(), reduction.shape(), element);
}

/// Whether it has several axes, and reads a computed tensor that is as large as its domain or, in a product, far larger
/// than its rows would be.
bool may_gain(const Definition& reduction) {
  constexpr double least_growth = 4;
  if (reduction.kind() != Definition::Kind::reduce || reduction.reduced().size() < 2 ||
      reduction.domain().size() > max_rank)
    return false;
  const double points = points_in(reduction.domain());
  const std::int64_t length = typical(reduction.domain()[swept_variable(reduction)]);
  if (points == 0 || length < fewest_swept) return false;
  const double rows = points / estimate(length);
  const double least = is_sum_of_products(reduction) ? std::min(points / 2, least_growth * rows) : points / 2;
  return std::ranges::any_of(ir::operands_of(reduction), [&](const Definition& operand) {
    return operand.kind() != Definition::Kind::input && points_in(operand.shape()) >= least;
  });
}

}  // namespace

ir::Program reduce_by_rows(const ir::Program& program, RegionFinder& finder) {
  double in_rows = 0;
  const ir::Program cut = ir::rewrite(program, [&](const Definition& /*original*/, const Definition& current) {
    if (!may_gain(current)) return current;
    in_rows += points_in(current.domain()) / estimate(current.domain()[swept_variable(current)]);
    return row_by_row(current);
  });
  if (cut.outputs == program.outputs) return program;
  const double gain = finder.elements_spared(cut) - finder.elements_spared(program);
  return gain > 2 * in_rows ? cut : program;
}

}  // namespace tensorc::compiler
