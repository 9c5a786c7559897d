#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;
using ir::Op;

Shape extents_along(const Expr& a, const std::vector<int>& axes) {
  Shape extents;
  for (const int axis : axes) extents.push_back(a.shape()[axis]);
  return extents;
}

std::int64_t count_along(std::string_view op, const Expr& a, const Axes& axis) {
  return ir::element_count(extents_along(a, axes_of(op, a, axis)));
}

/// Combines the elements of `a`, each as a `dtype`.
Expr reduce(std::string_view op, Op combiner, DType dtype, const Expr& a, const Axes& axis, bool keepdims) {
  std::vector<int> axes = axes_of(op, a, axis);
  std::ranges::sort(axes);
  const Shape kept = without(a.shape(), axes);
  const Shape shape = keepdims ? merged(kept, axes, Shape(axes.size(), 1)) : kept;
  return define_reduction(op, shape, combiner, extents_along(a, axes), [&](Indices i) {
    const Indices k(i.begin() + std::ssize(shape), i.end());
    i.resize(shape.size());
    return ir::cast(at(a, merged(keepdims ? without(i, axes) : i, axes, k)), dtype);
  });
}

Expr extremum(std::string_view op, Op combiner, const Expr& a, const Axes& axis, bool keepdims) {
  if (count_along(op, a, axis) == 0) fail("{}: has no value over an empty axis of {}", op, describe(a));
  return reduce(op, combiner, a.dtype(), a, axis, keepdims);
}

/// The last of an op's several definitions bears the op's name in plans.
Expr result_of(std::string_view op, const Expr& a) { return to_expr(to_definition(a).renamed(std::string(op))); }

}  // namespace

Expr sum(const Expr& a, const Axes& axis, bool keepdims) {
  return reduce("sum", Op::add, sum_type(a.dtype()), a, axis, keepdims);
}

Expr prod(const Expr& a, const Axes& axis, bool keepdims) {
  return reduce("prod", Op::mul, sum_type(a.dtype()), a, axis, keepdims);
}

Expr max(const Expr& a, const Axes& axis, bool keepdims) { return extremum("max", Op::maximum, a, axis, keepdims); }
Expr min(const Expr& a, const Axes& axis, bool keepdims) { return extremum("min", Op::minimum, a, axis, keepdims); }

Expr mean(const Expr& a, const Axes& axis, bool keepdims) {
  const DType dtype = ir::is_inexact(a.dtype()) ? a.dtype() : DType::f64;
  const Expr total = reduce("mean", Op::add, ir::compute_type(dtype), a, axis, keepdims);
  return result_of("mean", astype(total / count_along("mean", a, axis), dtype));
}

Expr cumsum(const Expr& a, std::optional<int> axis) {
  if (!axis) return cumsum(reshape(a, {-1}), 0);
  const ir::Scalar term = ir::cast(at(a, ir::axes_of(a.shape())), sum_type(a.dtype()));
  return to_expr(ir::Definition::scan("cumsum", a.shape(), axis_of("cumsum", a, *axis), term));
}

Expr softmax(const Expr& a, const Axes& axis) {
  if (ir::is_complex(a.dtype())) fail("softmax: does not take {}", describe(a));
  const DType dtype = inexact_type(a.dtype());
  const Expr x = astype(a, ir::compute_type(dtype));
  const Expr weights = exp(x - reduce("softmax", Op::maximum, x.dtype(), x, axis, true));
  return result_of("softmax", astype(weights * (1 / sum(weights, axis, true)), dtype));
}

}  // namespace tensorc
