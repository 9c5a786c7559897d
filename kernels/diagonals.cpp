#include <tuple>

#include "ir/fail.hpp"
#include "kernels/build.hpp"

namespace tensorc {
namespace {

using namespace kernels;

Expr diagonal_for(std::string_view op, const Expr& a, std::int64_t offset, int axis1, int axis2) {
  std::tie(axis1, axis2) = axis_pair_of(op, a, axis1, axis2);
  const std::int64_t rows = a.shape()[axis1];
  const std::int64_t columns = a.shape()[axis2];
  offset = std::clamp(offset, -rows, columns);
  const std::int64_t first_row = std::max<std::int64_t>(-offset, 0);
  const std::int64_t first_column = std::max<std::int64_t>(offset, 0);
  Shape shape = without(a.shape(), {axis1, axis2});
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

Expr diagonal(const Expr& a, std::int64_t offset, int axis1, int axis2) {
  return diagonal_for("diagonal", a, offset, axis1, axis2);
}

Expr trace(const Expr& a, std::int64_t offset, int axis1, int axis2) {
  return sum(diagonal_for("trace", a, offset, axis1, axis2), -1);
}

Expr diag_embed(const Expr& v, std::int64_t offset, int axis1, int axis2) {
  std::tie(axis1, axis2) = axis_pair_of("diag_embed", v, axis1, axis2, 1);
  const std::int64_t n = checked_extent("diag_embed", v.shape().back() + (offset < 0 ? -ir::Wide{offset} : offset));
  const Shape shape = merged(without(v.shape(), {v.rank() - 1}), {axis1, axis2}, {n, n});
  return define("diag_embed", shape, [&](const Indices& i) {
    Indices subscripts = without(i, {axis1, axis2});
    subscripts.push_back(i[offset < 0 ? axis2 : axis1]);
    return or_zero(ir::same(i[axis2], i[axis1] + offset), at(v, subscripts));
  });
}

Expr eye(std::int64_t n, std::optional<std::int64_t> m, std::int64_t k, DType dtype) {
  const Shape shape{n, m.value_or(n)};
  return define("eye", shape, [&](const Indices& i) {
    return or_zero(ir::same(i[1], i[0] + std::clamp(k, -shape[0], shape[1])), ir::constant(true, dtype));
  });
}

Expr extract_diagonal(const Expr& x, int a, int b) {
  std::tie(a, b) = axis_pair_of("extract_diagonal", x, a, b);
  if (x.shape()[a] != x.shape()[b]) {
    fail("extract_diagonal: axes {} and {} of {} have different extents", a, b, describe(x));
  }
  return define("extract_diagonal", without(x.shape(), {b}),
                [&](const Indices& i) { return at(x, merged(i, {b}, {i[b < a ? a - 1 : a]})); });
}

Expr embed_diagonal(const Expr& x, int a, int b) {
  a = axis_of("embed_diagonal", x, a);
  b = axis_of("embed_diagonal", x, b, 1);
  return define("embed_diagonal", merged(x.shape(), {b}, {x.shape()[a]}), [&](const Indices& i) {
    const Indices subscripts = without(i, {b});
    return or_zero(ir::same(i[b], subscripts[a]), at(x, subscripts));
  });
}

}  // namespace tensorc
