#include <ranges>
#include <span>

#include "ir/fail.hpp"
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

/// Reads `a` with the greatest of the indices along `axes` swapped to the first of them. So if `a` is symmetric in the
/// others, the result is in all.
Expr with_greatest_first(std::string_view op, bool negates, const Expr& a, std::span<const int> axes) {
  return define(op, a.extents(), [&](const Indices& i) {
    std::optional<ir::Scalar> value = negates ? std::optional(ir::zero(a.dtype())) : std::nullopt;
    for (const int greatest : axes | std::views::reverse) {
      Indices swapped = i;
      std::swap(swapped[axes[0]], swapped[greatest]);
      ir::Scalar element = at(a, swapped);
      // Unlike a negation, this makes no -0.
      if (negates && greatest != axes[0]) element = ir::binary(ir::Op::sub, ir::zero(a.dtype()), element);
      std::optional<ir::Scalar> is_greatest;
      for (const int other : axes) {
        if (other == greatest) continue;
        const ir::Scalar is_above = ir::at_most(i[other] + (negates ? 1 : 0), i[greatest]);
        is_greatest = is_greatest ? ir::binary(ir::Op::bit_and, *is_greatest, is_above) : is_above;
      }
      value = value ? ir::select(is_greatest.value(), element, *value) : element;
    }
    return value.value();
  });
}

Expr reflected(bool negates, const Expr& a, bool lower, const Axes& given) {
  const std::string_view op = negates ? "antisymmetric" : "symmetric";
  if (given.listed == std::vector{-2, -1}) require_square(op, a);
  std::vector<int> axes = axes_of(op, a, given);
  if (axes.size() < 2) fail("{}: needs two or more axes, but got {}", op, axes.size());
  for (const int axis : axes) {
    if (a.extents()[axis] != a.extents()[axes[0]])
      fail("{}: axes {} and {} of {} must have the same extent", op, axes[0], axis, describe(a));
  }
  if (!lower) std::ranges::reverse(axes);
  Expr result = a;
  for (std::size_t count = 2; count <= axes.size(); ++count)
    result = with_greatest_first(op, negates, result, std::span(axes).last(count));
  return result;
}

}  // namespace

Expr tril(const Expr& a, Size k, const Expr& fill, std::pair<int, int> axes) {
  return triangle(true, a, k, fill, axes);
}

Expr triu(const Expr& a, Size k, const Expr& fill, std::pair<int, int> axes) {
  return triangle(false, a, k, fill, axes);
}

Expr symmetric(const Expr& a, bool lower, const Axes& axes) { return reflected(false, a, lower, axes); }

Expr antisymmetric(const Expr& a, bool lower, const Axes& axes) {
  if (a.dtype() == DType::boolean) fail("antisymmetric: needs numbers, but got {}", describe(a));
  return reflected(true, a, lower, axes);
}

}  // namespace tensorc
