#include "compiler/parse/scope.hpp"

#include <algorithm>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/ranges.hpp"
#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/build.hpp"

namespace tensorc::compiler {
namespace {

/// Whether `index >= 0`. Where that depends on symbolic sizes, it becomes a guard.
bool holds(const ir::Index& index, const ir::Facts& facts) {
  return facts.proves(index) || facts.zone().bounds(index).lo >= 0;
}

bool is_below(const ir::Scalar& subscript, const Size& extent, const ir::Facts& facts) {
  const auto is_limit = [&](const ir::Scalar& operand) {
    return operand.op() == ir::Op::index && facts.proves(extent - 1 - operand.index());
  };
  return (subscript.op() == ir::Op::minimum && std::ranges::any_of(subscript.operands(), is_limit)) ||
         ir::saturate(range_of(subscript, facts).hi) < extent;
}

}  // namespace

using ir::Op;
using ir::Scalar;

ir::Index IndexScope::bind(Size extent) {
  extents_.push_back(extent);
  return ir::Index::axis(static_cast<int>(extents_.size()) - 1, extent);
}

void IndexScope::push_guard(const Scalar& condition, bool truth) {
  guards_.push_back({condition, truth, implied_on_indices(condition, truth)});
}

void IndexScope::open_reducer() { reducers_.push_back({extents_.size(), guards_.size()}); }

Scalar IndexScope::close_reducer(std::string_view name, Op combiner, Scalar body) {
  const Reducer reducer = reducers_.back();
  reducers_.pop_back();
  const Sizes reduced(extents_.begin() + static_cast<std::ptrdiff_t>(reducer.first_variable), extents_.end());
  extents_.resize(reducer.first_variable);
  if ((combiner == Op::minimum || combiner == Op::maximum) && std::ranges::count(reduced, 0) > 0) {
    fail("{}: has no value over an index of extent 0", name);
  }
  if (reducer.needs_outer_guards) body = masked(conjunction(guards_), body);

  // An index with under two values is a constant, so its uses do not show. With none, it excuses any subscript.
  const std::vector<ir::Index> outer = ir::axes_of(extents_);
  std::vector<int> unused;
  for (int n = 0; n < std::ssize(extents_); ++n) {
    if (extents_[n] > 1 && !body.uses(n)) unused.push_back(n);
  }
  const Expr hoisted = kernels::define_reduction(
      name, kernels::without(extents_, unused), combiner, reduced, [&](const kernels::Indices& i) {
        return unused.empty() ? body
                              : ir::substitute(body, kernels::merged(i, unused, kernels::Indices(unused.size())));
      });
  return kernels::at(hoisted, kernels::without(outer, unused));
}

Scalar IndexScope::read(std::string_view name, const ir::Definition& tensor, const std::vector<Scalar>& subscripts) {
  std::vector<Scalar> safe;
  std::vector<ir::Index> affine;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    safe.push_back(checked(subscripts[axis], name, tensor, axis));
    if (const std::optional<ir::Index> index = kernels::as_index(safe.back())) affine.push_back(*index);
  }
  return affine.size() == safe.size() ? ir::load(tensor, affine) : ir::gather(tensor, safe);
}

Scalar IndexScope::conjunction(std::span<const Guard> guards) {
  Scalar all = truth(true);
  for (const Guard& guard : guards) all = conjoin(all, guard.on_indices);
  return all;
}

std::vector<ir::Facts> IndexScope::cases_from(std::size_t first_guard) const {
  const ir::Facts box{ir::Zone(extents_)};
  if (box.impossible()) return {};
  return ir::cases_where(conjunction(std::span(guards_).subspan(first_guard)), true, box);
}

bool IndexScope::is_inside(const Scalar& subscript, Size extent, std::size_t first_guard) const {
  return std::ranges::all_of(cases_from(first_guard), [&](const ir::Facts& facts) {
    if (subscript.op() != Op::index) return range_of(subscript, facts).lo >= 0 && is_below(subscript, extent, facts);
    return holds(subscript.index(), facts) && holds(extent - 1 - subscript.index(), facts);
  });
}

/// The subscript as an i64 that the IR can see to be in bounds.
Scalar IndexScope::checked(const Scalar& subscript, std::string_view name, const ir::Definition& tensor, int axis) {
  const Size extent = tensor.shape()[axis];
  Scalar wide = kernels::folded_cast(subscript, DType::i64);
  const std::size_t own_guards = reducers_.empty() ? 0 : reducers_.back().first_guard;
  if (is_inside(subscript, extent, guards_.size()) || is_inside(subscript, extent, own_guards)) return wide;
  if (own_guards > 0 && is_inside(subscript, extent, 0)) {
    reducers_.back().needs_outer_guards = true;
    return wide;
  }
  for (const ir::Facts& facts : cases_from(0)) {
    kernels::WideRange range = range_of(subscript, facts);
    for (const Guard& guard : guards_) range = narrowed(range, subscript, guard.condition, guard.truth, facts);
    if (extent > 0 && range.lo >= 0 && ir::saturate(range.hi) < extent) continue;
    fail("'{}' may be read out of bounds: it is {}, and its subscript on axis {} may reach {}", name,
         ir::to_string(tensor.dtype(), tensor.shape()), axis, range.lo < 0 ? range.lo : range.hi);
  }
  // Only inequalities keep the IR from reading, and this subscript's guard is some other comparison.
  return ir::clamped(wide, extent);
}

}  // namespace tensorc::compiler
