// Packed triangles, whose subscripts are not quasi-affine.

#include <ranges>

#include "ir/fail.hpp"
#include "kernels/build.hpp"

namespace tensorc {
namespace {

using namespace kernels;
using ir::Op;
using ir::Scalar;
using ir::Wide;

Scalar plus(const Scalar& a, const ir::Number& b) { return ir::binary(Op::add, a, ir::constant(b, a.dtype())); }

std::vector<Scalar> as_values(std::span<const ir::Index> subscripts) {
  std::vector<Scalar> values;
  for (const ir::Index& subscript : subscripts) values.push_back(ir::index_value(subscript));
  return values;
}

/// Where the elements on and below diagonal k lie once they are packed. After the empty rows come those that are each
/// one longer than the last, and then those that the matrix's width cuts short.
class Packing {
 public:
  Packing(std::int64_t rows, std::int64_t columns, std::int64_t k)
      : columns_(columns),
        empty_(-std::clamp<std::int64_t>(k, -rows, 0)),
        shortest_(std::clamp<std::int64_t>(k, 0, columns) + 1),
        growing_(std::min(columns - shortest_ + 1, rows - empty_)),
        full_(rows - empty_ - growing_) {}

  Wide size() const { return in_growing() + Wide{full_} * columns_; }

  // These are computed in 32 bits where that is enough, which is several times faster in vectors.

  /// Where a row that is not empty starts.
  Scalar start_of(const ir::Index& row) const {
    const ir::Index step = row - empty_;
    Scalar in_triangle = start_of_growing(value_of(step));
    if (full_ == 0) return in_triangle;
    const Scalar beyond = value_of((step - growing_) * columns_ + static_cast<std::int64_t>(in_growing()));
    return ir::select(ir::at_most(step, growing_ - 1), in_triangle, beyond);
  }

  Scalar row_of(const ir::Index& place) const {
    const ir::Index beyond = place - static_cast<std::int64_t>(in_growing());
    Scalar in_triangle = plus(growing_row_of(place), empty_);
    if (full_ == 0) return in_triangle;
    return ir::select(ir::inequality(beyond), value_of(floor_div(beyond, columns_) + empty_ + growing_), in_triangle);
  }

  Scalar column_of(const ir::Index& place, const Scalar& row) const {
    const ir::Index beyond = place - static_cast<std::int64_t>(in_growing());
    Scalar in_triangle = ir::binary(Op::sub, value_of(place), start_of_growing(plus(row, -empty_)));
    if (full_ == 0) return in_triangle;
    return ir::select(ir::inequality(beyond), value_of(floor_mod(beyond, columns_)), in_triangle);
  }

 private:
  Wide in_growing() const { return Wide{growing_} * shortest_ + Wide{growing_} * (growing_ - 1) / 2; }

  Scalar value_of(const ir::Index& index) const {
    return ir::cast(ir::index_value(index), size() + empty_ < (1 << 29) ? DType::i32 : DType::i64);
  }

  /// With b = 2 * shortest - 1, growing row t starts at t (t + b) / 2.
  Scalar start_of_growing(const Scalar& step) const {
    const DType bits = step.dtype() == DType::i32 ? DType::u32 : DType::u64;
    const Scalar twice = ir::cast(ir::binary(Op::mul, step, plus(step, 2 * (shortest_ - 1) + 1)), bits);
    return ir::cast(ir::binary(Op::floor_div, twice, ir::constant(std::int64_t{2}, bits)), step.dtype());
  }

  /// 1 if growing row `step` starts at or before `place`, and otherwise 0.
  Scalar has_begun(const Scalar& step, const Scalar& place) const {
    return ir::cast(ir::binary(Op::less_equal, start_of_growing(step), place), place.dtype());
  }

  /// Past the short rows, at most one starts within a group of places, so one root serves a whole vector.
  Scalar growing_row_of(const ir::Index& place) const {
    constexpr std::int64_t group = 16;
    if (growing_ <= 4 * group) return root_at(value_of(place));
    const Scalar first = root_at(value_of(floor_div(place, group) * group));
    const Scalar row = ir::binary(Op::add, first, has_begun(plus(first, std::int64_t{1}), value_of(place)));
    return ir::select(ir::at_most(group * group / 2, place), row, root_at(value_of(place)));
  }

  /// Solves t (t + b) / 2 = place + 1/2, whose half keeps the root away from whole numbers, where rounding would count.
  Scalar root_at(const Scalar& place) const {
    const double half_b = static_cast<double>(shortest_) - 0.5;
    const DType real = place.dtype() == DType::i32 ? DType::f32 : DType::f64;  // Some GPUs have no f64.
    const std::int64_t longest_exact_row = real == DType::f32 ? 1 << 8 : 1 << 22;
    const Scalar twice = ir::binary(Op::mul, ir::cast(place, real), ir::constant(2.0, real));
    const Scalar root = ir::unary(Op::sqrt, plus(twice, 1 + half_b * half_b));
    if (shortest_ + growing_ <= longest_exact_row) return ir::cast(plus(root, -half_b), place.dtype());

    // This form does not cancel, so it is at most a row out.
    const Scalar guess = ir::cast(ir::binary(Op::div, plus(twice, 1.0), plus(root, half_b)), place.dtype());
    const Scalar before = plus(guess, std::int64_t{-1});
    return ir::binary(Op::add, before,
                      ir::binary(Op::add, has_begun(guess, place), has_begun(plus(guess, std::int64_t{1}), place)));
  }

  std::int64_t columns_;
  std::int64_t empty_;
  std::int64_t shortest_;
  std::int64_t growing_;
  std::int64_t full_;
};

/// The side of the largest square whose packing fits the last axis of `v`. Throws unless it fills it.
std::int64_t side_of_packed(const Expr& v, std::int64_t k) {
  const std::int64_t length = v.extents().back();
  const auto size_at = [&](std::int64_t side) { return Packing(side, side, k).size(); };
  const auto sides = std::views::iota(std::int64_t{0}, std::int64_t{1} << 32);
  const auto fits = [&](std::int64_t side) { return size_at(side) <= length; };
  const std::int64_t side = *std::ranges::prev(std::ranges::partition_point(sides, fits));
  check_shape("unpack_tril", {side, side});
  if (size_at(side) != length) {
    fail(
        "unpack_tril: with k = {}, no square packs into the {} elements of {}: one of {} rows has {}, and one of {} "
        "has {}",
        k, length, describe(v), side, size_at(side), side + 1, size_at(side + 1));
  }
  return side;
}

}  // namespace

Expr pack_tril(const Expr& a, std::int64_t k) {
  require_rank_at_least("pack_tril", a, 2);
  const Packing packing(a.extents()[a.rank() - 2], a.extents().back(), k);
  Sizes shape = batch_of(a);
  shape.push_back(static_cast<std::int64_t>(packing.size()));
  if (shape.back() == 0) return define("pack_tril", shape, [&](const Indices&) { return ir::zero(a.dtype()); });

  const Expr rows = define("rows", {shape.back()}, [&](const Indices& p) { return packing.row_of(p[0]); });
  const Expr columns =
      define("columns", {shape.back()}, [&](const Indices& p) { return packing.column_of(p[0], at(rows, p)); });
  return define("pack_tril", shape, [&](const Indices& i) {
    std::vector<Scalar> subscripts = as_values({i.begin(), i.end() - 1});
    for (const Expr& places : {rows, columns}) subscripts.push_back(ir::cast(at(places, {i.back()}), DType::i64));
    return ir::gather(to_definition(tril(a, k)), subscripts);
  });
}

Expr unpack_tril(const Expr& v, std::int64_t k) {
  require_rank_at_least("unpack_tril", v, 1);
  const std::int64_t side = side_of_packed(v, k);
  Sizes shape = v.extents();
  shape.back() = side;
  shape.push_back(side);
  return define("unpack_tril", shape, [&](const Indices& i) {
    const ir::Index& row = i[v.rank() - 1];
    std::vector<Scalar> subscripts = as_values({i.begin(), i.end() - 2});
    const Scalar start = ir::cast(Packing(side, side, k).start_of(row), DType::i64);
    subscripts.push_back(ir::binary(Op::add, start, ir::index_value(i.back())));
    return ir::select(ir::at_most(i.back() - row, std::clamp(k, -side, side)), ir::gather(to_definition(v), subscripts),
                      ir::zero(v.dtype()));
  });
}

}  // namespace tensorc
