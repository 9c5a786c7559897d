#include <tuple>

#include "ir/fail.hpp"
#include "kernels/build.hpp"

namespace tensorc {
namespace {

using namespace kernels;

Expr diagonal_for(std::string_view op, const Expr& a, Size offset, int axis1, int axis2) {
  std::tie(axis1, axis2) = axis_pair_of(op, a, axis1, axis2);
  const Size rows = a.extents()[axis1];
  const Size columns = a.extents()[axis2];
  offset = std::clamp(offset, -rows, columns);
  const Size first_row = max_of(-offset, 0);
  const Size first_column = max_of(offset, 0);
  Sizes shape = without(a.extents(), {axis1, axis2});
  shape.push_back(std::min(rows - first_row, columns - first_column));
  return define(op, shape, [&](Indices i) {
    const ir::Index d = i.back();
    i.pop_back();
    return at(a, merged(i, {axis1, axis2}, {d + first_row, d + first_column}));
  });
}

ir::Scalar or_zero(const ir::Scalar& condition, const ir::Scalar& value) {
  return ir::select(condition, value, ir::zero(value.dtype()));
}

}  // namespace

Expr diagonal(const Expr& a, Size offset, int axis1, int axis2) {
  return diagonal_for("diagonal", a, offset, axis1, axis2);
}

Expr trace(const Expr& a, Size offset, int axis1, int axis2) {
  return sum(diagonal_for("trace", a, offset, axis1, axis2), -1);
}

Expr diag_embed(const Expr& v, Size offset, int axis1, int axis2) {
  std::tie(axis1, axis2) = axis_pair_of("diag_embed", v, axis1, axis2, 1);
  const Size n = checked_extent("diag_embed", v.extents().back() + magnitude(offset));
  const Sizes shape = merged(without(v.extents(), {v.rank() - 1}), {axis1, axis2}, {n, n});
  return define("diag_embed", shape, [&](const Indices& i) {
    Indices subscripts = without(i, {axis1, axis2});
    subscripts.push_back(i[offset < 0 ? axis2 : axis1]);
    return or_zero(ir::same(i[axis2], i[axis1] + offset), at(v, subscripts));
  });
}

Expr eye(Size n, std::optional<Size> m, Size k, DType dtype) {
  const Sizes shape{n, std::move(m).value_or(n)};
  return define("eye", shape, [&](const Indices& i) {
    return or_zero(ir::same(i[1], i[0] + std::clamp(k, -shape[0], shape[1])), ir::constant(true, dtype));
  });
}

Expr extract_diagonal(const Expr& x, int a, int b) {
  std::tie(a, b) = axis_pair_of("extract_diagonal", x, a, b);
  if (x.extents()[a] != x.extents()[b]) {
    fail("extract_diagonal: axes {} and {} of {} have different extents", a, b, describe(x));
  }
  return define("extract_diagonal", without(x.extents(), {b}),
                [&](const Indices& i) { return at(x, merged(i, {b}, {i[b < a ? a - 1 : a]})); });
}

Expr embed_diagonal(const Expr& x, int a, int b) {
  a = axis_of("embed_diagonal", x, a);
  b = axis_of("embed_diagonal", x, b, 1);
  return define("embed_diagonal", merged(x.extents(), {b}, {x.extents()[a]}), [&](const Indices& i) {
    const Indices subscripts = without(i, {b});
    return or_zero(ir::same(i[b], subscripts[a]), at(x, subscripts));
  });
}

}  // namespace tensorc
