#include <limits>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/standard_combiners.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;
using ir::Op;

Sizes extents_along(const Expr& a, const std::vector<int>& axes) {
  Sizes extents;
  for (const int axis : axes) extents.push_back(a.extents()[axis]);
  return extents;
}

Size count_along(std::string_view op, const Expr& a, const Axes& axis) {
  return ir::element_count(extents_along(a, axes_of(op, a, axis)));
}

/// The variables of a reduction of `a` over some axes: first those of the result, and then the reduced ones.
class ReducedAxes {
 public:
  ReducedAxes(std::string_view op, const Expr& a, const Axes& axis, bool keepdims)
      : axes_(axes_of(op, a, axis)), keepdims_(keepdims) {
    std::ranges::sort(axes_);
    shape = without(a.extents(), axes_);
    if (keepdims) shape = merged(shape, axes_, Sizes(axes_.size(), 1));
    reduced = extents_along(a, axes_);
  }

  Indices reduced_variables() const { return ir::axes_of(reduced, static_cast<int>(shape.size())); }

  /// The subscripts into `a` where the reduced variables have the values `k`.
  Indices subscripts(const Indices& k) const {
    const Indices i = ir::axes_of(shape);
    return merged(keepdims_ ? without(i, axes_) : i, axes_, k);
  }

  Sizes shape;
  Sizes reduced;

 private:
  std::vector<int> axes_;
  bool keepdims_;
};

/// Combines the elements of `a`, each as a `dtype`.
Expr reduce(std::string_view op, Op combiner, DType dtype, const Expr& a, const Axes& axis, bool keepdims) {
  const ReducedAxes axes(op, a, axis, keepdims);
  return define_reduction(op, axes.shape, combiner, axes.reduced, [&](const Indices&) {
    return ir::cast(at(a, axes.subscripts(axes.reduced_variables())), dtype);
  });
}

Expr extremum(std::string_view op, Op combiner, const Expr& a, const Axes& axis, bool keepdims) {
  if (count_along(op, a, axis) == 0) fail("{}: has no value over an empty axis of {}", op, describe(a));
  return reduce(op, combiner, a.dtype(), a, axis, keepdims);
}

/// The last of an op's several definitions bears the op's name in plans.
Expr result_of(std::string_view op, const Expr& a) { return to_expr(to_definition(a).renamed(std::string(op))); }

Expr place_of_extremum(std::string_view op, Op extremum, const Expr& a, std::optional<int> axis, bool keepdims) {
  const ReducedAxes axes(op, a, axis ? Axes(*axis) : Axes(), keepdims);
  const Size count = ir::element_count(axes.reduced);
  if (count == 0) fail("{}: has no value over an empty axis of {}", op, describe(a));
  const DType dtype = ir::compute_type(a.dtype());
  const DType place = range_of(DType::i32).contains(upper_bound(count)) ? DType::i32 : DType::i64;
  const Indices k = axes.reduced_variables();
  const ir::Scalar term =
      ir::tuple({ir::cast(at(a, axes.subscripts(k)), dtype),
                 ir::cast(ir::index_value(ir::offset_of(k, ir::row_major_strides(axes.reduced))), place)});
  const ir::Definition fold = ir::Definition::fold(std::string(op), axes.shape,
                                                   ir::extremum_with_place(extremum, dtype, place), axes.reduced, term);
  return result_of(op, astype(to_expr(fold.with_component(1)), DType::i64));
}

/// The variance, or with `takes_root` the standard deviation, in one pass.
Expr spread(std::string_view op, const Expr& a, const Axes& axis, const Expr& ddof, bool keepdims, bool takes_root) {
  require_scalar(op, "ddof", ddof);
  if (ir::is_complex(ddof.dtype())) fail("{}: ddof must be real, but is {}", op, describe(ddof));
  const ReducedAxes axes(op, a, axis, keepdims);
  const Size count = ir::element_count(axes.reduced);
  const DType given = ir::is_inexact(a.dtype()) ? a.dtype() : DType::f64;
  const DType dtype = ir::compute_type(given);
  const auto element = [&](const Expr& of, const Indices& k) { return ir::cast(at(of, axes.subscripts(k)), dtype); };
  // A running mean that is far from zero has too few digits left to move by, so each row is taken less its first
  // element.
  const ir::Scalar x = count == 0 ? ir::zero(dtype)
                                  : ir::binary(Op::sub, element(a, axes.reduced_variables()),
                                               element(stop_gradient(a), Indices(axes.reduced.size())));
  const Expr squares =
      to_expr(ir::Definition::fold(std::string(op), axes.shape, ir::moments(dtype), axes.reduced, ir::moments_term(x))
                  .with_component(2));
  const Expr variance = squares / maximum(astype(count, squares.dtype()) - astype(ddof, squares.dtype()), 0);
  return result_of(op, astype(takes_root ? sqrt(variance) : variance, ir::real_type(given)));
}

/// The first component of a scan whose terms are `term`, as a `dtype`.
Expr scan_tuples(std::string_view op, const Sizes& shape, ir::Combiner combiner, int axis, const ir::Scalar& term,
                 DType dtype) {
  return to_expr(
      ir::Definition::scan(std::string(op), shape, std::move(combiner), axis, term).with_component(0, dtype));
}

/// A real tensor in the type that `exp` computes in, and its maxima, which only shift it.
struct WithMaxima {
  Expr x;
  Expr maxima;
};

WithMaxima with_maxima(std::string_view op, const Expr& a, const Axes& axis) {
  if (ir::is_complex(a.dtype())) fail("{}: does not take {}", op, describe(a));
  const Expr x = astype(a, ir::compute_type(inexact_type(a.dtype())));
  return {x, stop_gradient(reduce(op, Op::maximum, x.dtype(), x, axis, true))};
}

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

Expr var(const Expr& a, const Axes& axis, const Expr& ddof, bool keepdims) {
  return spread("var", a, axis, ddof, keepdims, false);
}

Expr std(const Expr& a, const Axes& axis, const Expr& ddof, bool keepdims) {
  return spread("std", a, axis, ddof, keepdims, true);
}

Expr any(const Expr& a, const Axes& axis, bool keepdims) {
  return reduce("any", Op::maximum, DType::boolean, a, axis, keepdims);
}

Expr all(const Expr& a, const Axes& axis, bool keepdims) {
  return reduce("all", Op::minimum, DType::boolean, a, axis, keepdims);
}

Expr argmax(const Expr& a, std::optional<int> axis, bool keepdims) {
  return place_of_extremum("argmax", Op::maximum, a, axis, keepdims);
}

Expr argmin(const Expr& a, std::optional<int> axis, bool keepdims) {
  return place_of_extremum("argmin", Op::minimum, a, axis, keepdims);
}

Expr cumsum(const Expr& a, std::optional<int> axis) {
  if (!axis) return cumsum(reshape(a, {-1}), 0);
  const ir::Scalar term = ir::cast(at(a, ir::axes_of(a.extents())), sum_type(a.dtype()));
  return to_expr(ir::Definition::scan("cumsum", a.extents(), axis_of("cumsum", a, *axis), term));
}

Expr cumprod(const Expr& a, std::optional<int> axis) {
  if (!axis) return cumprod(reshape(a, {-1}), 0);
  const DType dtype = sum_type(a.dtype());
  const ir::Scalar factor = ir::cast(at(a, ir::axes_of(a.extents())), ir::compute_type(dtype));
  return scan_tuples("cumprod", a.extents(), ir::running_product(factor.dtype()), axis_of("cumprod", a, *axis),
                     ir::running_product_term(factor), dtype);
}

Expr diff(const Expr& a, int n, int axis) {
  axis = axis_of("diff", a, axis);
  if (n < 0) fail("diff: n must not be negative, but is {}", n);
  Expr differences = unchanged(a);
  for (; n > 0 && differences.extents()[axis] > 0; --n) {
    const Expr later = slice_along(differences, axis, {1});
    const Expr earlier = slice_along(differences, axis, {0, -1});
    differences = a.dtype() == DType::boolean ? later != earlier : later - earlier;
  }
  return differences;
}

Expr recurrence(const Expr& a, const Expr& b, int axis) {
  const std::optional<Sizes> shape = broadcast(a.extents(), b.extents());
  if (!shape)
    fail("recurrence: shapes {} and {} do not broadcast", ir::to_string(a.extents()), ir::to_string(b.extents()));
  check_shape("recurrence", *shape);
  const DType dtype = sum_type(common_type({a, b}));
  const DType wide = ir::compute_type(dtype);
  const auto element = [&](const Expr& x) {
    return promoted("recurrence", element_at(x, broadcast_subscripts(x.extents(), ir::axes_of(*shape))), wide);
  };
  return scan_tuples("recurrence", *shape, ir::scaled_affine_maps(wide),
                     axis_of("recurrence", a.rank() > b.rank() ? a : b, axis),
                     ir::scaled_affine_map_term(element(a), element(b)), dtype);
}

Expr softmax(const Expr& a, const Axes& axis) {
  const auto [x, maxima] = with_maxima("softmax", a, axis);
  const Expr weights = exp(x - maxima);
  return result_of("softmax", astype(weights * (1 / sum(weights, axis, true)), inexact_type(a.dtype())));
}

Expr log_softmax(const Expr& a, const Axes& axis) {
  const auto [x, maxima] = with_maxima("log_softmax", a, axis);
  const Expr shifted = x - maxima;
  return result_of("log_softmax", astype(shifted - log(sum(exp(shifted), axis, true)), inexact_type(a.dtype())));
}

Expr logsumexp(const Expr& a, const Axes& axis, bool keepdims) {
  const auto [x, maxima] = with_maxima("logsumexp", a, axis);
  const Expr total = sum(exp(x - maxima), axis, keepdims);
  const Expr top = reshape(maxima, total.extents());
  // An infinite maximum makes the sum NaN, and is itself the result.
  const Expr result = where(abs(top) == std::numeric_limits<double>::infinity(), top, top + log(total));
  return result_of("logsumexp", astype(result, inexact_type(a.dtype())));
}

}  // namespace tensorc
