#include "ir/tensor/scatter.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/tensor/walk.hpp"

namespace tensorc::ir {
namespace {

bool never_leaves(const Scalar& subscript, Size extent) {
  if (subscript.op() == Op::constant)
    return never_leaves(index_value(std::get<std::int64_t>(subscript.value())), extent);
  return subscript.op() == Op::index && Interval{0, extent - 1}.contains(subscript.index().bounds());
}

void include_condition(std::optional<Scalar>& all, const Scalar& condition) {
  all = all ? binary(Op::bit_and, *all, condition) : condition;
}

}  // namespace

Scatter Scatter::of(const Definition& scatter) {
  const std::vector<Scalar>& parts = scatter.body().operands();
  const auto rest = parts.begin() + 1 + scatter.rank();
  return {scatter.shape(),
          scatter.domain(),
          {parts.begin() + 1, rest},
          parts.front(),
          has_span(scatter) ? std::optional(Span{rest[0], rest[1]}) : std::nullopt};
}

bool has_span(const Definition& tensor) {
  return tensor.is_scatter() && std::ssize(tensor.body().operands()) == tensor.rank() + 3;
}

Definition Scatter::defined(std::string name, Collisions collisions, Op combiner) const {
  std::vector<Scalar> parts{term};
  parts.insert(parts.end(), subscripts.begin(), subscripts.end());
  if (span) parts.insert(parts.end(), {span->begin, span->end});
  return Definition::scatter(std::move(name), shape, domain, tuple(std::move(parts)), collisions, combiner);
}

std::optional<int> Scatter::plain_variable(int axis) const {
  const Scalar& subscript = subscripts[axis];
  const int variable = subscript.op() == Op::index ? subscript.index().as_variable() : -1;
  if (variable < 0 || domain[variable] != shape[axis]) return std::nullopt;
  for (int earlier = 0; earlier < axis; ++earlier) {
    if (subscripts[earlier] == subscript && shape[earlier] == shape[axis]) return std::nullopt;
  }
  return variable;
}

std::vector<int> Scatter::computed_axes() const {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!plain_variable(axis) && (shape[axis] != 1 || !never_leaves(subscripts[axis], 1))) axes.push_back(axis);
  }
  return axes;
}

std::vector<int> Scatter::summed_variables() const {
  std::vector<int> variables(domain.size());
  std::iota(variables.begin(), variables.end(), 0);
  for (int axis = 0; axis < std::ssize(shape); ++axis) std::erase(variables, plain_variable(axis));
  return variables;
}

Scalar Scatter::is_inside() const {
  std::optional<Scalar> all;
  for (const int axis : computed_axes()) {
    const Scalar& subscript = subscripts[axis];
    if (!never_leaves(subscript, shape[axis]))
      include_condition(all, binary(Op::equal, clamped(subscript, shape[axis]), subscript));
  }
  return all.value_or(constant(true, DType::boolean));
}

Definition Scatter::as_reduction(std::string name, Op combiner) const {
  const std::vector<Index> axes = axes_of(shape);
  std::vector<Index> values(domain.size());
  Sizes reduced;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (const std::optional<int> variable = plain_variable(axis)) values[*variable] = axes[axis];
  }
  for (const int variable : summed_variables()) {
    values[variable] = Index::axis(static_cast<int>(shape.size() + reduced.size()), domain[variable]);
    reduced.push_back(domain[variable]);
  }
  std::optional<Scalar> arrives;
  for (const int axis : computed_axes()) {
    const Scalar place = substitute(subscripts[axis], values);
    include_condition(arrives, place.op() == Op::index ? same(place.index(), axes[axis])
                                                       : binary(Op::equal, place, index_value(axes[axis])));
  }
  if (span) {
    const Scalar last = index_value(values.back());
    include_condition(arrives, binary(Op::less_equal, substitute(span->begin, values), last));
    include_condition(arrives, binary(Op::less, last, substitute(span->end, values)));
  }
  Scalar body = substitute(term, values);
  if (arrives) body = select(*arrives, body, zero(body.dtype()));
  return reduced.empty() ? Definition::map(std::move(name), shape, body)
                         : Definition::reduce(std::move(name), shape, combiner, reduced, body);
}

}  // namespace tensorc::ir
