#include "kernels/indexing.hpp"

#include <limits>
#include <optional>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"
#include "kernels/fold.hpp"
#include "kernels/promote.hpp"
#include "kernels/scatter.hpp"
#include "kernels/trace.hpp"

namespace tensorc {
namespace {

using namespace kernels;
using ir::Op;
using ir::Scalar;

using Places = std::vector<std::variant<ir::Index, Scalar>>;

/// Where `index` leads in an axis, as an i64. It may still be outside, unless the mode clips or wraps.
Scalar place_of(const Scalar& index, Size extent, TakeMode mode) {
  const bool is_signed = ir::is_signed(index.dtype());
  const bool is_short = size_of(index.dtype()) <= 4 && extent < (1 << 30);
  const Scalar given = ir::cast(index, is_signed  ? (is_short ? DType::i32 : DType::i64)
                                       : is_short ? DType::u32
                                                  : DType::u64);
  const auto with = [&](Op op, Size number) { return ir::binary(op, given, ir::size_value(number, given.dtype())); };
  if (mode == TakeMode::wrap) return ir::cast(with(Op::mod, extent), DType::i64);
  if (mode == TakeMode::clip) return ir::clamped(ir::cast(with(Op::minimum, extent - 1), DType::i64), extent);
  return ir::cast(is_signed ? ir::select(with(Op::less, 0), with(Op::add, extent), given) : index, DType::i64);
}

/// The shape of `a`, with `inner` in the place of `count` axes from `first` on.
Sizes with_axes_replaced(const Expr& a, int first, int count, const Sizes& inner) {
  Sizes shape = a.extents();
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + first + count), inner.begin(), inner.end());
  return shape;
}

/// The subscripts that a point of such a shape has in `a`, where `indices` give the axes that were replaced.
Places places_at(const Indices& point, int first, const std::vector<Expr>& indices, const Sizes& inner) {
  const auto begin = point.begin() + first;
  const auto end = begin + std::ssize(inner);
  Places places(point.begin(), begin);
  for (const Expr& each : indices) places.emplace_back(at(each, broadcast_subscripts(each.extents(), {begin, end})));
  places.insert(places.end(), end, point.end());
  return places;
}

/// Bool, integer, real or complex: a value can be added to a type of its own kind, or of a later one.
int kind_number(DType dtype) {
  return dtype == DType::boolean ? 0 : ir::is_integer(dtype) ? 1 : ir::is_float(dtype) ? 2 : 3;
}

}  // namespace

namespace kernels {

void require_indices(std::string_view op, const Expr& a, int axis, const Expr& indices, TakeMode mode, bool are_used) {
  if (!ir::is_integer(indices.dtype())) fail("{}: indices must be integers, but are {}", op, describe(indices));
  if (mode == TakeMode::fill || !are_used) return;
  const Size extent = a.extents()[axis];
  if (extent == 0) fail("{}: every index is out of range, since axis {} of {} is empty", op, axis, describe(a));
  if (mode != TakeMode::raise) return;

  const ir::Interval allowed{-extent, extent - 1};
  std::string demand = fmt::format("{}: indices into axis {} of {} must be from {} to {}", op, axis, describe(a),
                                   allowed.lo, allowed.hi);
  const Element* element = as_element(indices);
  const std::optional<ir::Wide> literal = element != nullptr ? integer_constant(element->scalar) : std::nullopt;
  if (!literal) return add_check({to_definition(indices), allowed, std::move(demand)});
  if (ir::saturate(*literal) < allowed.lo || ir::saturate(*literal) > allowed.hi)
    fail("{}", ir::fault_message(demand, element->scalar.value()));
}

Sizes joint_shape(std::string_view op, const std::vector<Expr>& indices) {
  Sizes shape;
  for (const Expr& each : indices) {
    const std::optional<Sizes> both = broadcast(shape, each.extents());
    if (!both)
      fail("{}: the indices {} do not broadcast with those of shape {}", op, describe(each), ir::to_string(shape));
    shape = *both;
  }
  return shape;
}

Scalar indexed_element(const Expr& a, const Places& subscripts, TakeMode mode) {
  Scalar missing = ir::is_inexact(a.dtype()) ? ir::constant(std::numeric_limits<double>::quiet_NaN(), a.dtype())
                                             : ir::zero(a.dtype());
  std::vector<Scalar> inside;
  std::optional<Scalar> is_found;
  for (const auto& subscript : subscripts) {
    const Size extent = a.extents()[inside.size()];
    if (const auto* index = std::get_if<ir::Index>(&subscript)) {
      inside.push_back(ir::index_value(*index));
      continue;
    }
    if (extent == 0) return missing;
    const Scalar place = place_of(std::get<Scalar>(subscript), extent, mode);
    inside.push_back(mode == TakeMode::clip ? place : ir::clamped(place, extent));
    const Scalar stays = ir::binary(Op::equal, inside.back(), place);
    is_found = is_found ? ir::binary(Op::bit_and, *is_found, stays) : stays;
  }
  Scalar element = ir::gather(to_definition(a), std::move(inside));
  if (!is_found || mode == TakeMode::clip || mode == TakeMode::wrap) return element;
  return ir::select(*is_found, element, missing);
}

}  // namespace kernels

Expr take(const Expr& a, const Expr& indices, std::optional<int> axis, TakeMode mode) {
  if (!axis) return take(reshape(a, {-1}), indices, 0, mode);
  const int along = axis_of("take", a, *axis);
  require_indices("take", a, along, indices, mode, ir::element_count(indices.extents()) > 0);
  return define("take", with_axes_replaced(a, along, 1, indices.extents()), [&](const Indices& i) {
    return indexed_element(a, places_at(i, along, {indices}, indices.extents()), mode);
  });
}

Expr take_along_axis(const Expr& a, const Expr& indices, std::optional<int> axis, TakeMode mode) {
  constexpr std::string_view op = "take_along_axis";
  if (!axis) return take_along_axis(reshape(a, {-1}), indices, 0, mode);
  const int along = axis_of(op, a, *axis);
  const std::optional<Sizes> shape =
      indices.rank() == a.rank() ? broadcast(with_axes_replaced(a, along, 1, {1}), indices.extents()) : std::nullopt;
  if (!shape) {
    fail("{}: {} and the indices {} must have one rank, and broadcast along all axes but {}", op, describe(a),
         describe(indices), along);
  }
  check_shape(op, *shape);
  require_indices(op, a, along, indices, mode, ir::element_count(*shape) > 0);
  return define(op, *shape, [&](const Indices& i) {
    const Indices own = broadcast_subscripts(a.extents(), i);
    Places places(own.begin(), own.end());
    places[along] = at(indices, broadcast_subscripts(indices.extents(), i));
    return indexed_element(a, places, mode);
  });
}

Expr scatter_add(const Expr& a, const std::vector<Expr>& indices, const Expr& values, int axis, TakeMode mode) {
  constexpr std::string_view op = "scatter_add";
  const int first = axis_of(op, a, axis);
  const auto count = static_cast<int>(indices.size());
  if (count == 0 || first + count > a.rank())
    fail("{}: got {} tensors of indices for {}, which has {} axes from axis {} on", op, count, describe(a),
         a.rank() - first, first);
  const Sizes inner = joint_shape(op, indices);
  const Sizes domain = with_axes_replaced(a, first, count, inner);
  check_shape(op, domain);
  for (int n = 0; n < count; ++n) require_indices(op, a, first + n, indices[n], mode, ir::element_count(inner) > 0);
  if (broadcast(values.extents(), domain) != domain) {
    fail("{}: the values {} do not broadcast to {}, which is the shape that the indices pick from {}", op,
         describe(values), ir::to_string(domain), describe(a));
  }
  if (kind_number(values.dtype()) > kind_number(a.dtype()))
    fail("{}: the result has the type of {}, which cannot hold the values {}; convert one with astype", op, describe(a),
         describe(values));
  if (ir::element_count(domain) == 0 || ir::element_count(a.extents()) == 0) return unchanged(a);

  // The sum is rounded once, with the element that it is added to. That of bools is a count.
  const DType wide = a.dtype() == DType::boolean ? DType::u32 : ir::compute_type(a.dtype());
  const Indices point = ir::axes_of(domain);
  ir::Scatter parts{
      a.extents(), domain, {}, promoted(op, element_at(values, broadcast_subscripts(values.extents(), point)), wide)};
  for (const auto& place : places_at(point, first, indices, inner)) {
    const auto* index = std::get_if<ir::Index>(&place);
    parts.subscripts.push_back(index != nullptr
                                   ? ir::index_value(*index)
                                   : place_of(std::get<Scalar>(place), a.extents()[parts.subscripts.size()], mode));
  }
  const ir::Definition sums = scatter(std::string(op), std::move(parts), ir::constant(true, DType::boolean));
  return define(op, a.extents(), [&](const Indices& i) {
    return ir::cast(ir::binary(Op::add, ir::cast(at(a, i), wide), ir::load(sums, i)), a.dtype());
  });
}

Expr scatter_add(const Expr& a, const Expr& indices, const Expr& values, int axis, TakeMode mode) {
  return scatter_add(a, std::vector{indices}, values, axis, mode);
}

}  // namespace tensorc
