#include "compiler/symmetry/wedge.hpp"

#include <bit>
#include <cstdint>

#include "compiler/analyze/conditions.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;
using ir::Scalar;

std::uint64_t orders_of(const Wedge& wedge) {
  std::uint64_t orders = 1;
  for (std::size_t n = 2; n <= wedge.axes.size(); ++n) orders *= n;
  return orders;
}

double scale_of(const Wedge& wedge) {
  return static_cast<double>(wedge.is_strict ? orders_of(wedge) : std::bit_ceil(orders_of(wedge)));
}

Scalar toggled(const Scalar& state, const Scalar& condition) {
  return is_false(state) ? condition : ir::binary(Op::bit_xor, state, condition);
}

}  // namespace

Scalar in_wedge(std::span<const int> variables, bool is_strict, const Sizes& extents) {
  const std::vector<ir::Index> axes = ir::axes_of(extents);
  Scalar condition = truth(true);
  for (std::size_t n = 1; n < variables.size(); ++n)
    condition = conjoin(condition, ir::at_most(axes[variables[n]] + (is_strict ? 1 : 0), axes[variables[n - 1]]));
  return condition;
}

Scalar from_wedges(const Sizes& shape, std::span<const Wedge> wedges,
                   const std::function<Scalar(std::span<const Scalar>)>& read) {
  std::vector<Scalar> point;
  for (const ir::Index& axis : ir::axes_of(shape)) point.push_back(ir::index_value(axis));
  const auto narrow = [&](int axis) { return ir::cast(point[axis], DType::i32); };
  Scalar negates = truth(false);
  Scalar conjugates = truth(false);
  Scalar counts = truth(true);

  // An insertion sort, in which each exchange is a symmetry.
  for (const Wedge& wedge : wedges) {
    const std::vector<int>& axes = wedge.axes;
    for (std::size_t sorted = 1; sorted < axes.size(); ++sorted) {
      for (std::size_t n = 0; n < sorted && wedge.is_strict; ++n)
        counts = conjoin(counts, ir::binary(Op::not_equal, narrow(axes[n]), narrow(axes[sorted])));
      for (std::size_t n = sorted; n-- > 0;) {
        const Symmetry& swap = wedge.swaps[n];
        const Scalar rises = ir::binary(Op::less, narrow(axes[n]), narrow(axes[n + 1]));
        std::vector<Scalar> next = point;
        for (int axis = 0; axis < std::ssize(point); ++axis) {
          if (swap.order[axis] != axis) next[axis] = ir::select(rises, narrow(swap.order[axis]), narrow(axis));
        }
        next[axes[n]] = ir::binary(Op::maximum, narrow(axes[n]), narrow(axes[n + 1]));
        next[axes[n + 1]] = ir::binary(Op::minimum, narrow(axes[n]), narrow(axes[n + 1]));
        point = std::move(next);
        if (swap.negates) negates = toggled(negates, rises);
        if (swap.conjugates) conjugates = toggled(conjugates, rises);
      }
    }
  }

  Scalar value = read(point);
  if (!is_false(conjugates)) value = ir::select(conjugates, ir::unary(Op::conj, value), value);
  if (!is_false(negates)) value = ir::select(negates, negated(value), value);
  return masked(counts, value);
}

Scalar negated(const Scalar& value) { return ir::binary(Op::sub, ir::zero(value.dtype()), value); }

Scalar weighted(const Scalar& term, const Wedge& wedge, const Sizes& extents) {
  if (wedge.is_strict) return term;
  const std::vector<ir::Index> point = ir::axes_of(extents);
  // The orders of a run of equal indices are all the same point.
  const std::function<Scalar(std::size_t, int, double)> from = [&](std::size_t n, int run, double points) {
    if (n == wedge.axes.size()) return ir::constant(points / scale_of(wedge), term.dtype());
    return ir::select(ir::at_most(point[wedge.axes[n - 1]], point[wedge.axes[n]]),
                      from(n + 1, run + 1, points / (run + 1)), from(n + 1, 1, points));
  };
  return ir::binary(Op::mul, term, from(1, 1, static_cast<double>(orders_of(wedge))));
}

Scalar scaled_up(const Scalar& sum, std::span<const Wedge> wedges) {
  double scale = 1;
  for (const Wedge& wedge : wedges) scale *= scale_of(wedge);
  return wedges.empty() ? sum : ir::binary(Op::mul, sum, ir::constant(scale, sum.dtype()));
}

}  // namespace tensorc::compiler
