#include "ir/tensor/standard_combiners.hpp"

#include <utility>

#include "ir/types.hpp"

namespace tensorc::ir {
namespace {

using Components = std::vector<Scalar>;
using Side = std::span<const Scalar>;

Scalar plus(const Scalar& a, const Scalar& b) { return binary(Op::add, a, b); }
Scalar times(const Scalar& a, const Scalar& b) { return binary(Op::mul, a, b); }
Scalar is_zero(const Scalar& x) { return binary(Op::equal, x, zero(x.dtype())); }

/// 0 for a finite number, and otherwise NaN.
Scalar times_zero(const Scalar& x) { return binary(Op::sub, x, x); }

Scalar real_part(const Scalar& z) { return is_complex(z.dtype()) ? unary(Op::real, z) : z; }

// A run of finite factors may overflow, though a zero beside it makes the whole product zero. So an inexact product
// carries as its last component what zero times its factors is, and takes that in place of 0 * inf.

Components with_zero_product(Components identity) {
  if (is_inexact(identity.front().dtype())) identity.push_back(zero(identity.front().dtype()));
  return identity;
}

Scalar term_with_zero_product(Components term, const Scalar& factor) {
  if (is_inexact(factor.dtype())) term.push_back(times_zero(factor));
  return tuple(std::move(term));
}

}  // namespace

Combiner extremum_with_place(Op extremum, DType dtype, DType place) {
  const Components identity{constant(identity_of(extremum, dtype), dtype),
                            constant(identity_of(Op::minimum, place), place)};
  const auto is_as_good = [&](const Scalar& x, const Scalar& other) {
    const Scalar holds = extremum == Op::maximum ? binary(Op::less_equal, other, x) : binary(Op::less_equal, x, other);
    return is_inexact(dtype) ? binary(Op::bit_or, holds, unary(Op::isnan, x)) : holds;
  };
  return Combiner::of(identity, true, [&](Side a, Side b) -> Components {
    const Scalar yields = binary(Op::bit_or, unary(Op::bit_not, is_as_good(a[0], b[0])), binary(Op::less, b[1], a[1]));
    const Scalar takes_right = binary(Op::bit_and, is_as_good(b[0], a[0]), yields);
    return {select(takes_right, b[0], a[0]), select(takes_right, b[1], a[1])};
  });
}

Combiner moments(DType dtype) {
  const DType real = real_type(dtype);
  return Combiner::of({zero(real), zero(dtype), zero(real)}, true, [&](Side a, Side b) -> Components {
    const Scalar count = plus(a[0], b[0]);
    const Scalar share = binary(Op::div, b[0], select(is_zero(count), constant(true, real), count));
    const Scalar gap = binary(Op::sub, b[1], a[1]);
    const Scalar step = times(gap, cast(share, dtype));
    // In this order an empty side gives 0, even where the gap's square overflows.
    const Scalar between = times(times(step, cast(a[0], dtype)), is_complex(dtype) ? unary(Op::conj, gap) : gap);
    return {count, plus(a[1], step), plus(a[2], plus(b[2], real_part(between)))};
  });
}

Scalar moments_term(const Scalar& x) {
  Scalar squares = real_part(times_zero(x));
  if (is_complex(x.dtype())) squares = plus(squares, unary(Op::imag, times_zero(x)));
  return tuple({constant(true, squares.dtype()), x, squares});
}

Combiner running_product(DType dtype) {
  return Combiner::of(with_zero_product({constant(true, dtype)}), !is_inexact(dtype),
                      [&](Side a, Side b) -> Components {
                        if (!is_inexact(dtype)) return {times(a[0], b[0])};
                        return {select(is_zero(a[0]), b[1], times(a[0], b[0])), plus(a[1], b[1])};
                      });
}

Scalar running_product_term(const Scalar& factor) { return term_with_zero_product({factor}, factor); }

Combiner affine_maps(DType dtype) {
  const Components identity = with_zero_product({zero(dtype), constant(true, dtype)});
  return Combiner::of(identity, false, [&](Side first, Side then) -> Components {
    const Scalar carried = times(then[1], first[0]);
    const Scalar slope = times(then[1], first[1]);
    if (!is_inexact(dtype)) return {plus(carried, then[0]), slope};
    const Scalar zero_product = plus(first[2], then[2]);
    const Scalar is_flat = binary(Op::bit_or, is_zero(first[1]), is_zero(then[1]));
    return {plus(select(is_zero(first[0]), then[2], carried), then[0]), select(is_flat, zero_product, slope),
            zero_product};
  });
}

Scalar affine_map_term(const Scalar& a, const Scalar& b) { return term_with_zero_product({b, a}, a); }

}  // namespace tensorc::ir
