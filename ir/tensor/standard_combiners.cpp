#include "ir/tensor/standard_combiners.hpp"

#include <cmath>
#include <functional>
#include <limits>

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

/// The number `mantissa * radix ** exponent`. A run of factors may have a product that is out of range, though the
/// product of all up to its end is not.
struct ScaledNumber {
  Scalar mantissa;  ///< 0, inf, NaN, or within a factor of sqrt(radix) of 1, so that two can be multiplied.
  Scalar exponent;  ///< A whole number of the real type.
};

/// A power of the radix. That is nearly the greatest number of the type, so every number has the exponent -1, 0 or 1.
Scalar radix_to(double power, DType dtype) {
  return constant(std::exp2(power * (real_type(dtype) == DType::f32 ? 120 : 1000)), dtype);
}

/// `values[n]` for the exponent `n - values.size() / 2`, and the nearest of them for one beyond those.
Scalar by_exponent(const Scalar& exponent, const Components& values) {
  Scalar value = values.front();
  for (std::int64_t n = 1; n < std::ssize(values); ++n) {
    const Scalar least = constant(n - std::ssize(values) / 2, exponent.dtype());
    value = select(binary(Op::less_equal, least, exponent), values[n], value);
  }
  return value;
}

Scalar rough_size(const Scalar& x) {
  if (!is_complex(x.dtype())) return unary(Op::abs, x);
  return plus(unary(Op::abs, unary(Op::real, x)), unary(Op::abs, unary(Op::imag, x)));
}

ScaledNumber normalized(const Scalar& x, const Scalar& exponent) {
  const DType real = exponent.dtype();
  const Scalar size = rough_size(x);
  const auto by_size = [&](const Scalar& if_small, const Scalar& otherwise, const Scalar& if_large) {
    return select(binary(Op::less, radix_to(0.5, real), size), if_large,
                  select(binary(Op::less, size, radix_to(-0.5, real)), if_small, otherwise));
  };
  return {times(x, by_size(radix_to(1, x.dtype()), radix_to(0, x.dtype()), radix_to(-1, x.dtype()))),
          plus(exponent, by_size(constant(-1.0, real), zero(real), constant(1.0, real)))};
}

ScaledNumber normalized(const Scalar& x) { return normalized(x, zero(real_type(x.dtype()))); }

ScaledNumber times(const ScaledNumber& a, const ScaledNumber& b) {
  return normalized(times(a.mantissa, b.mantissa), plus(a.exponent, b.exponent));
}

/// The steps all go the same way, so none leaves the range unless the result does. At an exponent of 3, every result
/// but 0 has left it.
Scalar times(const ScaledNumber& a, const Scalar& x) {
  Components roots;
  for (int exponent = -3; exponent <= 3; ++exponent) roots.push_back(radix_to(exponent / 4.0, x.dtype()));
  const Scalar root = by_exponent(a.exponent, roots);
  return times(times(times(times(times(x, root), root), a.mantissa), root), root);
}

/// As a multiple of 1, but without subnormal steps, which are slow on a CPU.
Scalar value_of(const ScaledNumber& a) {
  const DType dtype = a.mantissa.dtype();
  const Scalar scale =
      by_exponent(a.exponent, {zero(dtype), radix_to(-1, dtype), radix_to(0, dtype), radix_to(1, dtype),
                               constant(std::numeric_limits<double>::infinity(), dtype)});
  const Scalar is_zero_or_infinite = binary(Op::equal, plus(a.mantissa, a.mantissa), a.mantissa);
  return select(is_zero_or_infinite, a.mantissa, times(a.mantissa, scale));
}

Combiner plain_product(DType dtype) {
  return Combiner::of({constant(true, dtype)}, true, [](Side a, Side b) -> Components { return {times(a[0], b[0])}; });
}

/// For a tuple of one value and a scaled number. Most runs need no scaling, and then `first` gives the value.
Combiner with_unscaled_shortcut(Combiner combiner, const std::function<Scalar(Side, Side)>& first) {
  const Combiner unscaled = Combiner::of(combiner.identity, combiner.commutes, [&](Side a, Side b) -> Components {
    return {first(a, b), times(a[1], b[1]), plus(a[2], b[2])};
  });
  const Scalar size = rough_size(combiner.parameter(1));
  const Scalar is_in_range = binary(Op::bit_and, binary(Op::less, radix_to(-0.5, size.dtype()), size),
                                    binary(Op::less, size, radix_to(0.5, size.dtype())));
  combiner.shortcut = {unscaled.combined, binary(Op::bit_and, is_in_range, is_zero(combiner.parameter(2)))};
  return combiner;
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
  const Scalar one = constant(true, dtype);
  if (!is_inexact(dtype)) return plain_product(dtype);
  const Combiner scaled = Combiner::of({one, one, zero(real_type(dtype))}, true, [](Side a, Side b) -> Components {
    const ScaledNumber product = times(ScaledNumber{a[1], a[2]}, ScaledNumber{b[1], b[2]});
    return {value_of(product), product.mantissa, product.exponent};
  });
  return with_unscaled_shortcut(scaled, [](Side a, Side b) { return times(a[1], b[1]); });
}

Scalar running_product_term(const Scalar& factor) {
  if (!is_inexact(factor.dtype())) return tuple({factor});
  const ScaledNumber scaled = normalized(factor);
  return tuple({factor, scaled.mantissa, scaled.exponent});
}

Combiner affine_maps(DType dtype) {
  return Combiner::of({zero(dtype), constant(true, dtype)}, false, [](Side first, Side then) -> Components {
    return {plus(times(then[1], first[0]), then[0]), times(then[1], first[1])};
  });
}

Scalar affine_map_term(const Scalar& a, const Scalar& b) { return tuple({b, a}); }

Combiner scaled_affine_maps(DType dtype) {
  if (!is_inexact(dtype)) return affine_maps(dtype);
  const Components identity{zero(dtype), constant(true, dtype), zero(real_type(dtype))};
  const Combiner scaled = Combiner::of(identity, false, [](Side first, Side then) -> Components {
    const ScaledNumber later{then[1], then[2]};
    const ScaledNumber slope = times(later, ScaledNumber{first[1], first[2]});
    return {plus(times(later, first[0]), then[0]), slope.mantissa, slope.exponent};
  });
  return with_unscaled_shortcut(scaled, [](Side first, Side then) { return plus(times(then[1], first[0]), then[0]); });
}

Scalar scaled_affine_map_term(const Scalar& a, const Scalar& b) {
  if (!is_inexact(a.dtype())) return affine_map_term(a, b);
  const ScaledNumber slope = normalized(a);
  return tuple({b, slope.mantissa, slope.exponent});
}

Definition without_scaling(const Definition& scan) {
  const Scalar& body = scan.body();
  if (scan.component() != 0 || body.op() != Op::tuple || body.operands().size() != 3 || body.operand(1).op() != Op::mul)
    return scan;
  const Scalar& first = body.operand(0);
  const Scalar& scaled = body.operand(1).operand(0);
  const DType dtype = first.dtype();
  const auto is_like = [&](const Combiner& combiner, const Scalar& term) {
    return body == term && scan.tuple_combiner().combined == combiner.combined;
  };
  const auto by = [&](Combiner combiner, const Scalar& term) {
    return Definition::scan(scan.name(), scan.shape(), std::move(combiner), scan.scan_axis(), term);
  };
  if (is_like(running_product(dtype), running_product_term(first))) return by(plain_product(dtype), tuple({first}));
  if (is_like(scaled_affine_maps(dtype), scaled_affine_map_term(scaled, first)))
    return by(affine_maps(dtype), affine_map_term(scaled, first));
  return scan;
}

Combiner max_plus_maps(DType dtype) {
  const Components identity{constant(identity_of(Op::maximum, dtype), dtype), zero(dtype)};
  return Combiner::of(identity, false, [](Side first, Side then) -> Components {
    return {binary(Op::maximum, plus(then[1], first[0]), then[0]), plus(then[1], first[1])};
  });
}

}  // namespace tensorc::ir
