#include "compiler/analyze/gathers.hpp"

#include <algorithm>
#include <iterator>
#include <span>

#include "compiler/analyze/variables.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/fold.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Op;
using ir::Scalar;

/// `index` with variable n replaced by `values[n]`. What is quasi-affine stays an index.
Scalar value_at(const Index& index, std::span<const Scalar> values) {
  Index affine = index.constant();
  std::optional<Scalar> computed;
  for (const auto& [coefficient, atom] : index.terms()) {
    const bool is_variable = atom->kind == Index::Atom::Kind::variable;
    const bool is_quotient = atom->kind == Index::Atom::Kind::quotient;
    Scalar term = is_variable ? values[atom->id] : value_at(atom->dividend, values);
    if (std::optional<Index> known = kernels::as_index(term)) {
      if (!is_variable) known = is_quotient ? floor_div(*known, atom->divisor) : floor_mod(*known, atom->divisor);
      affine = affine + *known * coefficient;
      continue;
    }
    if (!is_variable) term = ir::binary(is_quotient ? Op::floor_div : Op::mod, term, ir::size_value(atom->divisor));
    term = ir::binary(Op::mul, term, ir::size_value(coefficient));
    computed = computed ? ir::binary(Op::add, *computed, term) : term;
  }
  return computed ? ir::binary(Op::add, *computed, ir::index_value(affine)) : ir::index_value(affine);
}

bool is_inside(const Index& subscript, Size extent) { return ir::Interval{0, extent - 1}.contains(subscript.bounds()); }

}  // namespace

SplitSubscripts split_subscripts(const Scalar& gather) {
  SplitSubscripts split{std::vector<Index>(gather.operands().size()), {}};
  for (int axis = 0; axis < std::ssize(split.affine); ++axis) {
    const Scalar& subscript = gather.operand(axis);
    for (const Scalar& term : subscript.op() == Op::add ? subscript.operands() : std::vector{subscript}) {
      if (term.op() == Op::index) {
        split.affine[axis] = split.affine[axis] + term.index();
      } else {
        split.computed.emplace_back(axis, term);
      }
    }
  }
  return split;
}

std::uint64_t variables_along(const Scalar& read, int axis) {
  return (read.op() == Op::load ? ir::index_value(read.subscripts()[axis]) : read.operand(axis)).variables();
}

std::optional<Scalar> widest_read(const Scalar& value, const Sizes& extents) {
  std::optional<Scalar> widest;
  double most = 1;
  for (const Scalar& node : ir::nodes_of(value)) {
    if (!ir::is_read(node)) continue;
    const double reach = std::min(points_in(extents, node.variables()), points_in(node.tensor().shape()));
    if (reach > most) widest = node;
    most = std::max(most, reach);
  }
  return widest;
}

ir::Zone reach_of(const Scalar& read, const ir::Zone& zone) {
  const Sizes& shape = read.tensor().shape();
  if (read.op() == Op::load) return zone.image(read.subscripts(), shape);
  // A computed subscript may be anything, as a variable is that the zone knows nothing of.
  std::vector<Index> subscripts;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    subscripts.push_back(
        kernels::as_index(read.operand(axis)).value_or(Index::axis(ir::max_variables + axis, shape[axis])));
  }
  return zone.image(subscripts, shape);
}

Scalar kept_inside(const Scalar& read) {
  std::vector<Scalar> subscripts = read.operands();
  if (read.op() == Op::load) std::ranges::transform(read.subscripts(), std::back_inserter(subscripts), ir::index_value);
  for (std::size_t axis = 0; axis < subscripts.size(); ++axis) {
    const Size extent = read.tensor().shape()[axis];
    const std::optional<Index> index = kernels::as_index(subscripts[axis]);
    if (!index || !is_inside(*index, extent)) subscripts[axis] = ir::clamped(subscripts[axis], extent);
  }
  return ir::gather(read.tensor(), std::move(subscripts));
}

bool is_kept_inside(const Scalar& read) {
  if (read.op() == Op::load) return std::ranges::equal(read.subscripts(), read.tensor().shape(), is_inside);
  return std::ranges::equal(read.operands(), read.tensor().shape(), [](const Scalar& subscript, const Size& extent) {
    if (const std::optional<Index> index = kernels::as_index(subscript)) return is_inside(*index, extent);
    return subscript.op() == Op::minimum && subscript.operand(0).op() == Op::maximum &&
           subscript == ir::clamped(subscript.operand(0).operand(0), extent);
  });
}

Scalar at_subscripts(const Scalar& body, std::span<const Scalar> values) {
  return ir::rewrite(body, [&](const Scalar& node) {
    if (node.op() == Op::index) return value_at(node.index(), values);
    if (node.op() == Op::inequality) {
      const Scalar value = value_at(node.index(), values);
      return value.op() == Op::index ? ir::inequality(value.index())
                                     : ir::binary(Op::less_equal, ir::zero(DType::i64), value);
    }
    if (node.op() == Op::gather) return kept_inside(node);
    if (node.op() != Op::load) return node;
    std::vector<Scalar> subscripts;
    for (const Index& subscript : node.subscripts()) {
      const Size extent = node.tensor().shape()[subscripts.size()];
      const Scalar value = value_at(subscript, values);
      subscripts.push_back(is_inside(subscript, extent) ? value : ir::clamped(value, extent));
    }
    return ir::gather(node.tensor(), std::move(subscripts));
  });
}

std::optional<Scalar> through_view(const Scalar& gather) {
  // A mask on computed subscripts no longer guards the read beneath it, which only an input can do without.
  const auto is_allowed = [](const Scalar& node) {
    if (node.op() == Op::load) return node.tensor().kind() == ir::Definition::Kind::input;
    return node.op() != Op::gather;
  };
  const Scalar& body = gather.tensor().body();
  const std::vector<Scalar> nodes = ir::nodes_of(body);
  if (!std::ranges::all_of(nodes, is_allowed) || std::ranges::count(nodes, Op::load, &Scalar::op) > 1)
    return std::nullopt;
  return at_subscripts(body, gather.operands());
}

}  // namespace tensorc::compiler
