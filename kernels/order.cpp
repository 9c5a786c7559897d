#include "kernels/order.hpp"

#include <numeric>

#include "ir/fail.hpp"
#include "ir/tensor/scatter.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"
#include "kernels/build.hpp"
#include "kernels/fold.hpp"
#include "kernels/node.hpp"

namespace tensorc {
namespace {

using namespace kernels;
using ir::Definition;
using ir::Op;
using ir::Scalar;

/// A row is cut into tiles of at least this many elements, or not at all.
constexpr std::int64_t shortest_tile = 8;
/// A row up to this long is sorted whole, in fewer steps.
constexpr std::int64_t longest_whole_row = 64;

DType place_type(std::int64_t count) { return range_of(DType::i32).contains(count) ? DType::i32 : DType::i64; }

/// An integer of 32 or 64 bits that rises with an element, or falls. Those of 16-bit floats have few digits.
Scalar key_of(const Scalar& element, bool descending) {
  const DType dtype = element.dtype();
  if (!ir::is_float(dtype)) {
    const Scalar key = size_of(dtype) < size_of(DType::i32) ? ir::cast(element, DType::i32) : element;
    return descending ? ir::binary(Op::sub, ir::unary(Op::bit_not, ir::zero(key.dtype())), key) : key;
  }
  const Scalar ordinal = ir::unary(Op::ordinal, ir::cast(element, ir::compute_type(dtype)));
  const std::int64_t spacing = dtype == DType::bf16 ? 1 << 16 : dtype == DType::f16 ? 1 << 13 : 1;
  const Scalar key = descending ? ir::unary(Op::bit_not, ordinal) : ordinal;
  return spacing == 1 ? key : ir::binary(Op::floor_div, key, ir::constant(spacing, key.dtype()));
}

Indices with_last(Indices subscripts, const ir::Index& last) {
  subscripts.back() = last;
  return subscripts;
}

Sizes with_length(Sizes shape, std::int64_t length) {
  shape.back() = length;
  return shape;
}

/// The first `count` places along the last axis, in order.
Expr first_places(const Expr& a, std::int64_t count, bool descending) {
  const Sizes shape = with_length(a.shape(), count);
  const std::int64_t length = a.shape().back();
  if (ir::element_count(shape) == 0 || length == 1)
    return define("argsort", shape, [](const Indices&) { return ir::zero(DType::i64); });
  const Definition keys = Definition::map("keys", a.shape(), key_of(at(a, ir::axes_of(a.shape())), descending));
  const Definition places = sorting_places(keys);
  return define("argsort", shape,
                [&](const Indices& i) { return ir::clamped(ir::cast(ir::load(places, i), DType::i64), length); });
}

/// The length of the tiles into which a row is cut to find its best `count` elements, unless it is sorted whole.
std::optional<std::int64_t> tile_for(std::int64_t length, std::int64_t count) {
  std::int64_t tile = 1;
  while (count > 0 && 2 * tile * tile <= length / count) tile *= 2;
  return tile < shortest_tile || length <= longest_whole_row ? std::nullopt : std::optional(tile);
}

/// As `first_places`. The best `count` elements lie in the `count` tiles whose own best are best, so a long row is read
/// once.
Expr best_places(const Expr& a, std::int64_t count, bool descending) {
  const std::int64_t length = a.shape().back();
  const std::optional<std::int64_t> cut = tile_for(length, count);
  if (!cut) return first_places(a, count, descending);
  const std::int64_t tile = *cut;

  // What a row's last tile lacks comes after all else.
  const DType type = key_of(ir::zero(a.dtype()), descending).dtype();
  const Scalar last_key = ir::constant(ir::identity_of(Op::minimum, type), type);
  const Sizes tiled = with_length(a.shape(), ir::ceil_div(length, tile));
  const Expr leaders = define_reduction("best of tiles", tiled, Op::minimum, {tile}, [&](Indices i) {
    const ir::Index place = i[a.rank() - 1] * tile + i.back();
    i.pop_back();
    return folded_select(ir::at_most(place, length - 1), key_of(at(a, with_last(i, place)), descending), last_key);
  });
  const Expr tiles = sort(best_places(leaders, count, false));  // So that equal elements keep their order.

  const Expr places = define("places in tiles", with_length(a.shape(), count * tile), [&](const Indices& i) {
    const Scalar start =
        ir::binary(Op::mul, at(tiles, with_last(i, floor_div(i.back(), tile))), ir::constant(tile, DType::i64));
    return ir::binary(Op::add, start, ir::index_value(floor_mod(i.back(), tile)));
  });
  const Expr elements = take_along_axis(a, places, -1, TakeMode::clip);
  const Expr candidates = define("candidates", places.shape(), [&](const Indices& i) {
    const Scalar exists = ir::binary(Op::less, at(places, i), ir::constant(length, DType::i64));
    return ir::select(exists, key_of(at(elements, i), descending), last_key);
  });
  return minimum(take_along_axis(places, best_places(candidates, count, false), -1, TakeMode::clip), length - 1);
}

/// Exchanges an axis with the last.
Expr swapped(const Expr& a, int axis) {
  if (axis == a.rank() - 1) return a;
  std::vector<int> order(a.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[axis], order.back());
  return transpose(a, order);
}

int axis_to_order(std::string_view op, const Expr& a, int axis) {
  if (ir::is_complex(a.dtype())) fail("{}: complex numbers have no order, and this is {}", op, describe(a));
  return axis_of(op, a, axis);
}

Expr in_order(const Expr& rows, bool descending) {
  return take_along_axis(rows, first_places(rows, rows.shape().back(), descending), -1, TakeMode::clip);
}

}  // namespace

Definition kernels::sorting_places(const Definition& keys) {
  const std::int64_t length = keys.shape().back();
  const DType type = place_type(length);
  const Indices i = ir::axes_of(keys.shape());
  const ir::Index other = ir::Index::axis(keys.rank(), length);
  const auto place = [&](const ir::Index& index) { return ir::cast(ir::index_value(index), type); };
  const Scalar own = ir::load(keys, i);
  const Scalar theirs = ir::load(keys, with_last(i, other));
  const Scalar wins_tie =
      ir::binary(Op::bit_and, ir::binary(Op::equal, theirs, own), ir::binary(Op::less, place(other), place(i.back())));
  const Scalar precedes = ir::binary(Op::bit_or, ir::binary(Op::less, theirs, own), wins_tie);
  const Definition ranks = Definition::reduce("ranks", keys.shape(), Op::add, {length}, ir::cast(precedes, type));

  ir::Scatter places{keys.shape(), keys.shape(), {}, place(i.back())};
  for (const ir::Index& axis : i) places.subscripts.push_back(ir::index_value(axis));
  places.subscripts.back() = ir::cast(ir::whole_load(ranks), DType::i64);
  return places.defined("sorted");
}

std::optional<Definition> kernels::sorted_by(const Definition& definition) {
  if (!definition.is_scatter()) return std::nullopt;
  const auto only_operand = [](const Definition& of) {
    const std::vector<Definition> operands =
        of.kind() == Definition::Kind::input ? std::vector<Definition>() : ir::operands_of(of);
    return operands.size() == 1 ? std::optional(operands.front()) : std::nullopt;
  };
  const std::optional<Definition> ranks = only_operand(definition);
  const std::optional<Definition> keys = ranks ? only_operand(*ranks) : std::nullopt;
  const bool could_be =
      keys && ir::is_integer(keys->dtype()) && keys->rank() > 0 && keys->shape() == definition.shape();
  return could_be && sorting_places(*keys) == definition ? keys : std::nullopt;
}

std::optional<SortedRows> kernels::rows_sorted_by(const Definition& definition) {
  if (definition.kind() != Definition::Kind::map || definition.body().op() != Op::gather) return std::nullopt;
  const Definition& rows = definition.body().tensor();
  if (rows.rank() == 0 || rows.shape() != definition.shape() || ir::is_complex(rows.dtype())) return std::nullopt;
  for (const bool descending : {false, true}) {
    if (to_definition(in_order(to_expr(rows), descending)) == definition) return SortedRows{rows, descending};
  }
  return std::nullopt;
}

std::optional<Definition> kernels::few_sorting_places(const Definition& keys, std::int64_t first, std::int64_t last) {
  const std::int64_t length = keys.shape().back();
  const bool from_end = length - first < last + 1;
  const std::int64_t count = from_end ? length - first : last + 1;
  if (!tile_for(length, count)) return std::nullopt;

  // Of equal keys the later one is nearer the end, so that search goes through the row backwards.
  const Expr best = best_places(from_end ? flip(to_expr(keys), -1) : to_expr(keys), count, from_end);
  const Indices i = ir::axes_of(keys.shape());
  const ir::Index rank = from_end ? length - 1 - i.back() : i.back();
  const Scalar found = at(best, with_last(i, rank));
  const Scalar place = from_end ? ir::binary(Op::sub, ir::constant(length - 1, DType::i64), found) : found;
  const DType type = place_type(length);
  return Definition::map("sorted", keys.shape(),
                         ir::select(ir::at_most(rank, count - 1), ir::cast(place, type), ir::zero(type)));
}

Expr argsort(const Expr& a, std::optional<int> axis, bool descending) {
  if (!axis) return argsort(reshape(a, {-1}), 0, descending);
  const int along = axis_to_order("argsort", a, *axis);
  return swapped(first_places(swapped(a, along), a.shape()[along], descending), along);
}

Expr sort(const Expr& a, std::optional<int> axis, bool descending) {
  if (!axis) return sort(reshape(a, {-1}), 0, descending);
  const int along = axis_to_order("sort", a, *axis);
  return swapped(in_order(swapped(a, along), descending), along);
}

std::pair<Expr, Expr> topk(const Expr& a, std::int64_t k, int axis, bool largest) {
  axis = axis_to_order("topk", a, axis);
  if (k < 0 || k > a.shape()[axis])
    fail("topk: k must be from 0 to {} along axis {} of {}, but is {}", a.shape()[axis], axis, describe(a), k);
  const Expr places = swapped(best_places(swapped(a, axis), k, largest), axis);
  return {take_along_axis(a, places, axis, TakeMode::clip), places};
}

}  // namespace tensorc
