#include "compiler/scatter/entries.hpp"

#include <algorithm>
#include <utility>

#include "compiler/analyze/simplify.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/fold.hpp"

namespace tensorc::compiler {

using ir::Index;
using ir::Op;
using ir::Scalar;

namespace {

/// The row-major position of a term among the computed `axes`, or one outside them if it is dropped.
Scalar merged_place(const ir::Scatter& scatter, const std::vector<int>& axes) {
  if (axes.size() == 1) return scatter.subscripts[axes.front()];
  Scalar place = ir::zero(DType::i64);
  for (const int axis : axes) {
    const Size extent = scatter.shape[axis];
    place = ir::binary(Op::add, ir::binary(Op::mul, place, ir::size_value(extent)),
                       ir::clamped(scatter.subscripts[axis], extent));
  }
  return ir::select(scatter.is_inside(), place, ir::constant(std::int64_t{-1}, DType::i64));
}

}  // namespace

Sizes Entries::shape() const {
  Sizes extents = domain;
  extents[axis] = places;
  return extents;
}

std::vector<int> Entries::batch() const {
  std::vector<int> variables;
  for (int variable = 0; variable < std::ssize(domain); ++variable) {
    if (variable != axis && place.uses(variable)) variables.push_back(variable);
  }
  return variables;
}

Scalar Entries::is_kept() const { return ir::binary(Op::equal, ir::clamped(place, places), place); }

ir::Scatter Entries::as_scatter() const {
  std::vector<Scalar> subscripts = variable_values(domain);
  subscripts[axis] = place;
  return {shape(), domain, std::move(subscripts), term};
}

Entries Entries::with_variable(int position, Size extent) const {
  Sizes wider = domain;
  wider.insert(wider.begin() + position, extent);
  std::vector<Index> renaming = ir::axes_of(wider);
  renaming.erase(renaming.begin() + position);
  return {name,
          wider,
          position <= axis ? axis + 1 : axis,
          places,
          ir::substitute(place, renaming),
          ir::substitute(term, renaming)};
}

Flattened flattened(const ir::Definition& definition) {
  const ir::Scatter scatter = ir::Scatter::of(definition);
  const std::vector<int> computed = scatter.computed_axes();
  const std::vector<int> summed = scatter.summed_variables();
  const std::vector<Index> axes = ir::axes_of(scatter.shape);

  Sizes domain;
  std::vector<Index> subscripts;
  std::vector<Index> values(scatter.domain.size());
  int merged = 0;
  for (int axis = 0; axis < definition.rank(); ++axis) {
    const std::optional<int> variable = scatter.plain_variable(axis);
    if (!variable && axis != computed.front()) continue;
    const auto position = static_cast<int>(domain.size());
    if (variable) values[*variable] = Index::axis(position, scatter.shape[axis]);
    if (!variable) merged = position;
    domain.push_back(scatter.shape[axis]);
    subscripts.push_back(axes[axis]);
  }

  Size places = 1;
  subscripts[merged] = 0;
  for (const int axis : computed) {
    places *= scatter.shape[axis];
    subscripts[merged] = subscripts[merged] * scatter.shape[axis] + axes[axis];
  }
  Sizes counts;
  for (const int variable : summed) counts.push_back(scatter.domain[variable]);
  domain[merged] = ir::element_count(counts);
  const std::vector<Index> digits = ir::unflatten(Index::axis(merged, domain[merged]), counts);
  for (std::size_t n = 0; n < summed.size(); ++n) values[summed[n]] = digits[n];

  const ir::Facts everywhere{ir::Zone(domain)};
  const auto renamed = [&](const Scalar& value) { return simplify(ir::substitute(value, values), everywhere); };
  return {{definition.name(), domain, merged, places, renamed(merged_place(scatter, computed)), renamed(scatter.term)},
          std::move(subscripts)};
}

DType counting_type(Size count) { return upper_bound(count) < (1 << 30) ? DType::i32 : DType::i64; }

Scalar with_number(Op op, const Scalar& a, const ir::Number& b) {
  return ir::binary(op, a, ir::constant(b, a.dtype()));
}

Scalar element_at(const ir::Definition& tensor, std::vector<Scalar> subscripts) {
  std::vector<Index> indices;
  for (Scalar& subscript : subscripts) {
    subscript = ir::cast(subscript, DType::i64);
    if (const std::optional<Index> index = kernels::as_index(subscript)) indices.push_back(*index);
  }
  return indices.size() == subscripts.size() ? ir::load(tensor, std::move(indices))
                                             : ir::gather(tensor, std::move(subscripts));
}

std::vector<Scalar> variable_values(const Sizes& extents) {
  std::vector<Scalar> values;
  for (const Index& variable : ir::axes_of(extents)) values.push_back(ir::index_value(variable));
  return values;
}

}  // namespace tensorc::compiler
