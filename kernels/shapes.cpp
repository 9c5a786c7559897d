#include <span>

#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "kernels/build.hpp"
#include "kernels/promote.hpp"

namespace tensorc {
namespace {

using namespace kernels;

/// `shape` with its -1, if it has one, replaced so that it holds all of `a`.
Sizes completed(const Sizes& shape, const Expr& a) {
  Sizes result = shape;
  const auto unknown = std::ranges::find(result, -1);
  if (unknown != result.end()) *unknown = 1;
  if (std::ranges::any_of(result, [](Size extent) { return extent < 0; })) {
    fail("reshape: shape {} may have one -1, and no other negative extent", ir::to_string(shape));
  }
  check_shape("reshape", result);
  const Size size = ir::element_count(a.extents());
  const Size known = ir::element_count(result);
  if (unknown == result.end() ? known != size : known == 0 || size % known != 0) {
    fail("reshape: cannot give {} the shape {}", describe(a), ir::to_string(shape));
  }
  if (unknown != result.end()) *unknown = size / known;
  return result;
}

/// An operand of `concat`, and where it starts along the axis.
struct Part {
  Expr tensor;
  Size start;
};

/// Bisects, so that many parts make a shallow tree.
ir::Scalar element_of_parts(std::span<const Part> parts, int axis, Indices i, DType dtype) {
  if (parts.size() == 1) {
    i[axis] = i[axis] - parts[0].start;
    return ir::cast(at(parts[0].tensor, i), dtype);
  }
  const std::size_t half = parts.size() / 2;
  return ir::select(ir::at_most(i[axis], parts[half].start - 1), element_of_parts(parts.first(half), axis, i, dtype),
                    element_of_parts(parts.subspan(half), axis, i, dtype));
}

}  // namespace

Expr transpose(const Expr& a, const Axes& axes) {
  std::vector<int> order = axes_of("transpose", a, axes);
  if (std::ssize(order) != a.rank()) fail("transpose: got {} axes for {}", order.size(), describe(a));
  if (!axes.listed) std::ranges::reverse(order);
  Sizes shape;
  for (const int axis : order) shape.push_back(a.extents()[axis]);
  return define("transpose", shape, [&](const Indices& i) { return at(a, merged({}, order, i)); });
}

Expr Expr::T() const { return transpose(*this); }

Expr Expr::mT() const {
  require_rank_at_least("mT", *this, 2);
  std::vector<int> order = axes_of("mT", *this, {});
  std::swap(order[rank() - 2], order[rank() - 1]);
  return transpose(*this, order);
}

Expr Expr::mH() const {
  require_rank_at_least("mH", *this, 2);
  return conj(mT());
}

Expr reshape(const Expr& a, const Sizes& shape) {
  const Sizes result = completed(shape, a);
  if (result == a.extents()) return unchanged(a);
  return define("reshape", result, [&](const Indices& i) {
    if (ir::element_count(result) == 0) return ir::zero(a.dtype());
    return at(a, ir::unflatten(ir::offset_of(i, ir::row_major_strides(result)), a.extents()));
  });
}

Expr broadcast_to(const Expr& a, const Sizes& shape) {
  if (shape == a.extents()) return unchanged(a);
  if (broadcast(a.extents(), shape) != shape) {
    fail("broadcast_to: {} does not broadcast to {}", describe(a), ir::to_string(shape));
  }
  return define("broadcast_to", shape, [&](const Indices& i) { return at(a, broadcast_subscripts(a.extents(), i)); });
}

Expr flip(const Expr& a, const Axes& axis) {
  return define("flip", a.extents(), [&](Indices i) {
    for (const int n : axes_of("flip", a, axis)) i[n] = a.extents()[n] - 1 - i[n];
    return at(a, i);
  });
}

Expr stack(const std::vector<Expr>& arrays, int axis) {
  if (arrays.empty()) fail("stack: needs at least one tensor");
  axis = axis_of("stack", arrays.front(), axis, 1);
  const DType dtype = common_type(arrays);
  std::vector<Expr> layers;
  for (const Expr& a : arrays) {
    if (a.extents() != arrays.front().extents())
      fail("stack: {} and {} must have one shape", describe(arrays.front()), describe(a));
    layers.push_back(define("stack", merged(a.extents(), {axis}, {1}), [&](const Indices& i) {
      return promoted("stack", element_at(a, without(i, {axis})), dtype);
    }));
  }
  return concat(layers, axis);
}

Expr block(const std::vector<std::vector<Expr>>& rows) {
  int rank = 2;
  for (const std::vector<Expr>& row : rows) {
    if (row.empty()) fail("block: a row has no blocks");
    for (const Expr& each : row) rank = std::max(rank, each.rank());
  }
  if (rows.empty()) fail("block: needs at least one row");
  const auto joined = [&](std::vector<Expr> parts, int axis) {
    for (Expr& part : parts) {
      while (part.rank() < rank) part = part[NewAxis{}];
      if (without(part.extents(), {axis}) == without(parts.front().extents(), {axis})) continue;
      fail("block: the {} {} and {} do not fit together", axis == rank - 1 ? "blocks" : "rows of blocks",
           describe(parts.front()), describe(part));
    }
    return concat(parts, axis);
  };
  std::vector<Expr> strips;
  for (const std::vector<Expr>& row : rows) strips.push_back(joined(row, rank - 1));
  return joined(strips, rank - 2);
}

Expr concat(const std::vector<Expr>& arrays, std::optional<int> axis) {
  if (arrays.empty()) fail("concat: needs at least one tensor");
  if (!axis) {
    std::vector<Expr> flattened;
    for (const Expr& a : arrays) flattened.push_back(reshape(a, {-1}));
    return concat(flattened, 0);
  }
  const Expr& first = arrays.front();
  const int along = axis_of("concat", first, *axis);
  Sizes shape = first.extents();
  shape[along] = 0;
  std::vector<Part> parts;
  for (const Expr& a : arrays) {
    if (a.rank() != first.rank() || without(a.extents(), {along}) != without(shape, {along})) {
      fail("concat: {} and {} may differ only along axis {}", describe(first), describe(a), along);
    }
    if (a.extents()[along] > 0) parts.push_back({a, shape[along]});
    shape[along] = checked_extent("concat", shape[along] + a.extents()[along]);
  }
  const DType dtype = common_type(arrays);
  // A kernel takes a pointer and sizes for each part, so many are joined in rounds.
  constexpr std::ptrdiff_t most_parts = 32;
  if (std::ssize(parts) > most_parts) {
    std::vector<Expr> joined;
    for (auto next = parts.begin(); next != parts.end();) {
      std::vector<Expr> some;
      for (; next != parts.end() && std::ssize(some) < most_parts; ++next) some.push_back(astype(next->tensor, dtype));
      joined.push_back(concat(some, along));
    }
    return concat(joined, along);
  }
  return define("concat", shape, [&](const Indices& i) {
    return parts.empty() ? ir::zero(dtype) : element_of_parts(parts, along, i, dtype);
  });
}

}  // namespace tensorc
