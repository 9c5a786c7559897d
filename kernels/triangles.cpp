#include "kernels/build.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;

/// As `where` would give, but the literals 0 and 1 also serve as bools, so that a mask's triangle is a mask.
DType filled_type(const Expr& a, const Expr& fill) {
  const std::optional<ir::Number> literal = as_literal(fill);
  const bool is_bit = literal == ir::Number{std::int64_t{0}} || literal == ir::Number{std::int64_t{1}};
  return is_bit ? a.dtype() : common_type({a, fill});
}

Expr triangle(bool lower, const Expr& a, Size k, const Expr& fill, std::pair<int, int> axes) {
  const std::string_view op = lower ? "tril" : "triu";
  axes = axis_pair_of(op, a, axes.first, axes.second);
  require_scalar(op, "fill", fill);
  if (!k.is_symbolic()) k = clamp_to(k, -upper_bound(a.extents()[axes.first]), upper_bound(a.extents()[axes.second]));
  const DType dtype = filled_type(a, fill);
  return define(op, a.extents(), [&](const Indices& i) {
    const ir::Index offset = i[axes.second] - i[axes.first];
    return ir::select(lower ? ir::at_most(offset, k) : ir::at_most(k, offset), ir::cast(at(a, i), dtype),
                      promoted(op, element_at(fill, {}), dtype));
  });
}

}  // namespace

Expr tril(const Expr& a, Size k, const Expr& fill, std::pair<int, int> axes) {
  return triangle(true, a, k, fill, axes);
}

Expr triu(const Expr& a, Size k, const Expr& fill, std::pair<int, int> axes) {
  return triangle(false, a, k, fill, axes);
}

Expr symmetric(const Expr& a, bool lower) {
  require_square("symmetric", a);
  const int row = a.rank() - 2;
  const int column = row + 1;
  return define("symmetric", a.extents(), [&](const Indices& i) {
    Indices mirror = i;
    std::swap(mirror[row], mirror[column]);
    return ir::select(lower ? ir::at_most(i[column], i[row]) : ir::at_most(i[row], i[column]), at(a, i), at(a, mirror));
  });
}

}  // namespace tensorc
