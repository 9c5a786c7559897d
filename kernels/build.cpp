#include "kernels/build.hpp"

#include <numeric>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "kernels/promote.hpp"

namespace tensorc::kernels {
namespace {

constexpr std::int64_t max_elements = std::int64_t{1} << 62;

}  // namespace

void check_shape(std::string_view op, const Sizes& shape) {
  if (shape.size() > max_rank) fail("{}: the result would have rank {}; the limit is {}", op, shape.size(), max_rank);
  ir::Wide count = 1;
  for (const Size& extent : shape) {
    if (extent < 0) fail("{}: shape {} has a negative extent", op, ir::to_string(shape));
    count *= std::max<std::int64_t>(extent.example(), 1);
    if (count > max_elements) fail("{}: shape {} is too large; the limit is 2^62 elements", op, ir::to_string(shape));
  }
}

Size checked_extent(std::string_view op, const Size& extent) {
  if (extent.example() > max_elements) fail("{}: the result is too large; the limit is 2^62 elements", op);
  return extent;
}

void require_rank_at_least(std::string_view op, const Expr& a, int rank) {
  if (a.rank() < rank) fail("{}: needs a tensor of rank {} or more, but got {}", op, rank, describe(a));
}

void require_square(std::string_view op, const Expr& a) {
  require_rank_at_least(op, a, 2);
  if (a.extents()[a.rank() - 2] != a.extents().back()) fail("{}: needs square matrices, but got {}", op, describe(a));
}

void require_scalar(std::string_view op, std::string_view parameter, const Expr& a) {
  if (a.rank() != 0) fail("{}: {} must be a number or a tensor of rank 0, but is {}", op, parameter, describe(a));
}

Expr define(std::string_view op, const Sizes& shape, const std::function<ir::Scalar(Indices)>& body) {
  check_shape(op, shape);
  return to_expr(ir::Definition::map(std::string(op), shape, body(ir::axes_of(shape))));
}

Expr define_reduction(std::string_view op, const Sizes& shape, ir::Op combiner, const Sizes& reduced,
                      const std::function<ir::Scalar(Indices)>& body) {
  if (reduced.empty()) return define(op, shape, body);
  check_shape(op, shape);
  Sizes domain = shape;
  domain.insert(domain.end(), reduced.begin(), reduced.end());
  const ir::Scalar term = body(ir::axes_of(domain));
  return to_expr(ir::Definition::reduce(std::string(op), shape, combiner_for(combiner, term.dtype()), reduced, term));
}

Expr unchanged(const Expr& a) { return is_in_blocks(a) ? to_expr(to_definition(a)) : a; }

ir::Scalar at(const Expr& a, Indices subscripts) { return element_at(a, std::move(subscripts)).scalar; }

int axis_of(std::string_view op, const Expr& a, int axis, int added) {
  const int rank = a.rank() + added;
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  if (added == 0) fail("{}: axis {} is out of range for {}, which has rank {}", op, axis, describe(a), rank);
  fail("{}: axis {} is out of range for the result, which has rank {} for {}", op, axis, rank, describe(a));
}

std::vector<int> axes_of(std::string_view op, const Expr& a, const Axes& axes, int added) {
  std::vector<int> found;
  if (!axes.listed) {
    found.resize(a.rank() + added);
    std::iota(found.begin(), found.end(), 0);
    return found;
  }
  for (const int given : *axes.listed) {
    const int axis = axis_of(op, a, given, added);
    if (std::ranges::find(found, axis) != found.end()) fail("{}: axis {} is given twice for {}", op, axis, describe(a));
    found.push_back(axis);
  }
  return found;
}

std::pair<int, int> axis_pair_of(std::string_view op, const Expr& a, int first, int second, int added) {
  require_rank_at_least(op, a, 2 - added);
  const std::vector<int> axes = axes_of(op, a, {first, second}, added);
  return {axes[0], axes[1]};
}

Expr slice_along(const Expr& a, int axis, const Slice& slice) {
  return a[merged(std::vector<Subscript>(axis, Slice{}), {axis}, {slice})];
}

Expr item_along(const Expr& a, int axis, std::int64_t position) {
  return a[merged(std::vector<Subscript>(axis, Slice{}), {axis}, {position})];
}

Sizes batch_of(const Expr& a) { return {a.extents().begin(), a.extents().end() - std::min(a.rank(), 2)}; }

std::optional<Sizes> broadcast(const Sizes& a, const Sizes& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Sizes shape = a;
  for (std::size_t n = 0; n < b.size(); ++n) {
    Size& extent = shape[a.size() - b.size() + n];
    if (extent == 1) extent = b[n];
    if (b[n] != 1 && b[n] != extent) return std::nullopt;
  }
  return shape;
}

Indices broadcast_subscripts(const Sizes& shape, const Indices& i) {
  Indices subscripts(i.end() - std::ssize(shape), i.end());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) subscripts[axis] = 0;
  }
  return subscripts;
}

}  // namespace tensorc::kernels
