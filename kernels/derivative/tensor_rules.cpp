#include "kernels/derivative/tensor_rules.hpp"

#include <algorithm>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/scatter.hpp"
#include "ir/tensor/standard_combiners.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/build.hpp"
#include "kernels/derivative/marks.hpp"
#include "kernels/derivative/routine_rules.hpp"
#include "kernels/derivative/scan_rules.hpp"
#include "kernels/fold.hpp"

namespace tensorc::kernels::derivative {
namespace {

using Kind = Definition::Kind;

BodyAdjoints of_map(const Definition& tensor, const Cotangent& g) {
  return {g.guard, {{tensor.body(), ir::whole_load(g.tensor)}}};
}

/// The place of a point among those that are reduced together.
Index place_among_terms(const Definition& reduction) {
  return ir::offset_of(ir::axes_of(reduction.reduced(), reduction.rank()), ir::row_major_strides(reduction.reduced()));
}

/// Equal extrema share the derivative, as NaNs do. A term that is computed again may round otherwise, so the first
/// counts anyway.
BodyAdjoints of_extremum(const Definition& tensor, const Cotangent& g) {
  const DType wide = ir::compute_type(tensor.dtype());
  const DType place =
      range_of(DType::i32).contains(upper_bound(ir::element_count(tensor.reduced()))) ? DType::i32 : DType::i64;
  const Scalar here = ir::cast(ir::index_value(place_among_terms(tensor)), place);
  const Definition first =
      Definition::fold("first", tensor.shape(), ir::extremum_with_place(tensor.combiner(), wide, place),
                       tensor.reduced(), ir::tuple({ir::cast(tensor.body(), wide), here}));
  Scalar attains = equals(here, ir::whole_load(first.with_component(1)));
  Definition shares = g.tensor;
  if (std::ranges::none_of(ir::operands_of(tensor), favours_first)) {
    const Scalar is_tied =
        ir::binary(Op::bit_or, equals(tensor.body(), ir::whole_load(tensor)), ir::unary(Op::isnan, tensor.body()));
    attains = ir::binary(Op::bit_or, is_tied, attains);
    const Definition ties =
        Definition::reduce("ties", tensor.shape(), Op::add, tensor.reduced(), ir::cast(attains, place));
    const Scalar share = ir::cast(ir::whole_load(g.tensor), wide) / ir::cast(ir::whole_load(ties), wide);
    shares = Definition::map(cotangent_name(tensor), tensor.shape(), ir::cast(share, tensor.dtype()));
  }
  const Definition of_terms =
      Definition::map(cotangent_name(tensor), tensor.domain(), zero_unless(attains, ir::whole_load(shares)));
  Guard guard = g.guard;
  guard.push_back({attains, false});
  return {guard, {{tensor.body(), ir::whole_load(of_terms)}}};
}

BodyAdjoints of_reduction(const Definition& tensor, const Cotangent& g) {
  return tensor.combiner() == Op::add ? of_map(tensor, g) : of_extremum(tensor, g);
}

/// Whether a fold gives the mean, or the sum of squared distances from it, as that of `var` does.
bool is_moment(const Definition& fold) {
  const ir::Combiner& combiner = fold.tuple_combiner();
  if (fold.component() == 0 || combiner.size() != 3 || fold.body().op() != Op::tuple) return false;
  const Scalar& x = fold.body().operand(1);
  return ir::is_inexact(x.dtype()) && combiner.combined == ir::moments(x.dtype()).combined &&
         fold.body() == ir::moments_term(x);
}

/// The sum of squares does not change with the mean, which is where it is least.
BodyAdjoints of_moment(const Definition& fold, const Cotangent& g) {
  const Scalar& x = fold.body().operand(1);
  const Definition mean = fold.with_component(1);
  const Scalar seed = ir::cast(ir::whole_load(g.tensor), x.dtype());
  const auto count = estimate(ir::element_count(fold.reduced()));
  return {g.guard, {{x, fold == mean ? seed / number(count, x) : 2 * seed * (x - ir::whole_load(mean))}}};
}

BodyAdjoints of_scatter(const Definition& tensor, const Cotangent& g) {
  const ir::Scatter scatter = ir::Scatter::of(tensor);
  std::vector<Scalar> place;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const Scalar& subscript = scatter.subscripts[axis];
    place.push_back(scatter.plain_variable(axis) ? subscript : ir::clamped(subscript, tensor.shape()[axis]));
  }
  Guard guard{{scatter.is_inside(), false}};
  if (!g.guard.empty())
    guard.push_back({ir::gather(Definition::map("reached", tensor.shape(), truth_of(g.guard)), place)});
  const Scalar adjoint = zero_unless(scatter.is_inside(), ir::gather(g.tensor, place));
  return {guard, {{scatter.term, ir::whole_load(Definition::map(cotangent_name(tensor), scatter.domain, adjoint))}}};
}

/// A routine mixes the elements of a matrix, so only what hides whole matrices still holds.
BodyAdjoints of_call(const Definition& call, const Cotangent& g) {
  const std::vector<Index> axes = ir::axes_of(call.domain());
  BodyAdjoints adjoints{projected(g.guard, (std::uint64_t{1} << (axes.size() - 2)) - 1), {}};
  for (const Expr& adjoint : operand_adjoints(call, to_expr(g.tensor))) {
    Scalar seed = at(adjoint, axes);
    for (const std::size_t axis : {axes.size() - 2, axes.size() - 1}) {
      const Size extent = adjoint.extents()[axis];
      if (!surely(axes[axis].bounds().hi < extent)) seed = zero_unless(ir::at_most(axes[axis], extent - 1), seed);
    }
    adjoints.parts.emplace_back(call.body().operand(static_cast<int>(adjoints.parts.size())),
                                masked(seed, adjoints.guard));
  }
  return adjoints;
}

BodyAdjoints of_hermitian(const Definition& copy, const Cotangent& g) {
  const Expr given = to_expr(g.tensor);
  return of_map(copy, {.tensor = to_definition(0.5 * (given + given.mH())),
                       .guard = projected(g.guard, (std::uint64_t{1} << (copy.rank() - 2)) - 1)});
}

}  // namespace

BodyAdjoints body_adjoints(const Definition& tensor, const Cotangent& cotangent) {
  switch (tensor.kind()) {
    case Kind::map: return counts_as_hermitian(tensor) ? of_hermitian(tensor, cotangent) : of_map(tensor, cotangent);
    case Kind::reduce: return of_reduction(tensor, cotangent);
    case Kind::fold: return of_moment(tensor, cotangent);
    case Kind::scatter: return of_scatter(tensor, cotangent);
    case Kind::scan: return of_scan(tensor, cotangent);
    case Kind::call: return of_call(tensor, cotangent);
    case Kind::input: break;
  }
  bug("the input '{}' has no body to differentiate", tensor.name());
}

// A product or a fold is the last element of its scan, which divides by nothing, and so is right at zeros too.
std::optional<Definition> restated(const Definition& tensor) {
  const bool is_product = tensor.kind() == Kind::reduce && tensor.combiner() == Op::mul;
  if (!is_product && (tensor.kind() != Kind::fold || is_moment(tensor))) return std::nullopt;
  Sizes shape = tensor.shape();
  shape.push_back(ir::element_count(tensor.reduced()));
  Indices point = ir::axes_of(tensor.shape());
  std::ranges::copy(ir::unflatten(ir::axes_of(shape).back(), tensor.reduced()), std::back_inserter(point));
  const Scalar term = ir::substitute(tensor.body(), point);
  const DType wide = ir::compute_type(tensor.dtype());
  const Definition scan = is_product
                              ? Definition::scan(tensor.name(), shape, ir::running_product(wide), tensor.rank(),
                                                 ir::running_product_term(ir::cast(term, wide)))
                              : Definition::scan(tensor.name(), shape, tensor.tuple_combiner(), tensor.rank(), term)
                                    .with_component(tensor.component());
  Indices last = ir::axes_of(shape);
  last.back() = shape.back() - 1;
  return Definition::map(tensor.name(), tensor.shape(), ir::cast(ir::load(auxiliary(scan), last), tensor.dtype()));
}

}  // namespace tensorc::kernels::derivative
