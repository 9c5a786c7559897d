#include "kernels/derivative/windows.hpp"

#include <algorithm>
#include <bit>

#include "ir/tensor/walk.hpp"
#include "kernels/fold.hpp"

namespace tensorc::kernels::derivative {
namespace {

/// A product that sums over fewer terms than this, other than its windows' own, is not worth a tensor of windows.
constexpr std::int64_t fewest_terms_for_windows = 8;

/// A subscript is followed back through at most this many tensors.
constexpr int most_steps_to_subscript = 64;

/// The step from one window to the next, if a subscript such as `2 * i + k` moves a window over elements of the last.
std::optional<Size> window_stride(const Index& subscript) {
  if (!subscript.is_linear() || subscript.terms().size() < 2) return std::nullopt;
  const auto length = [](const Index::Term& term) { return term.atom->range.hi - term.atom->range.lo; };
  const Index::Term& longest = *std::ranges::max_element(subscript.terms(), {}, length);
  const ir::Interval window = (subscript - Index(longest)).bounds();
  const Size stride = magnitude(longest.coefficient);
  return window.hi - window.lo >= stride ? std::optional(stride) : std::nullopt;
}

double points_among(const Sizes& domain, std::uint64_t variables) {
  double points = 1;
  for (std::size_t n = 0; n < domain.size(); ++n) points *= (variables >> n & 1U) != 0 ? estimate(domain[n]) : 1;
  return points;
}

/// The same in two steps, from a load of a tensor whose body is the read itself.
Cotangent by_way_of(const Scalar& load, const Terms& terms) {
  const Cotangent between = accumulated(load, terms);
  const Guarded each{ir::whole_load(between.tensor), between.guard};
  return accumulated(load.tensor().body(), {load.tensor().shape(), each, each});
}

/// An integer, with the last few elementwise steps that computed it written out.
Scalar spelled_out(const Scalar& value, int& steps_left) {
  return ir::rewrite(value, [&](const Scalar& node) {
    if (node.op() == Op::add || node.op() == Op::sub) return folded_binary(node.op(), node.operand(0), node.operand(1));
    const bool is_step =
        node.op() == Op::load && node.tensor().kind() == Definition::Kind::map && !ir::is_inexact(node.dtype());
    if (!is_step || steps_left-- <= 0) return node;
    return spelled_out(ir::substitute(node.tensor().body(), node.subscripts()), steps_left);
  });
}

}  // namespace

std::optional<Cotangent> through_windows(const Scalar& load, const Terms& terms, const Preimage& preimage) {
  const auto slides = [](const Index& subscript) { return window_stride(subscript).has_value(); };
  const std::optional<std::vector<Scalar>> factors = factors_of(terms.term.value);
  if (!factors || factors->size() < 2 || std::ranges::none_of(load.subscripts(), slides) ||
      points_among(terms.domain, ~load.variables()) < fewest_terms_for_windows)
    return std::nullopt;
  Sizes direct = load.tensor().shape();
  direct.insert(direct.end(), preimage.free.begin(), preimage.free.end());
  const auto has_more_windows = [&](const Scalar& factor) {
    return points_among(direct, ir::substitute(factor, preimage.point).variables()) >=
           points_among(terms.domain, load.variables());
  };
  if (std::ranges::none_of(*factors, has_more_windows)) return std::nullopt;

  return by_way_of(outlined(load.tensor().name(), load, terms.domain), terms);
}

std::optional<Cotangent> through_phases(const Scalar& load, const Terms& terms) {
  const Sizes& shape = load.tensor().shape();
  Sizes split;
  std::vector<Index> subscripts;
  std::vector<Index> element;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Index& subscript = load.subscripts()[axis];
    const Size stride = window_stride(subscript).value_or(1);
    if (stride > 1) {
      split.push_back(stride);
      subscripts.push_back(floor_mod(subscript, stride));
      element.push_back(floor_mod(Index::axis(axis, shape[axis]), stride));
    }
    split.push_back((shape[axis] + stride - 1) / stride);
    subscripts.push_back(floor_div(subscript, stride));
    element.push_back(floor_div(Index::axis(axis, shape[axis]), stride));
  }
  if (split.size() == shape.size() || split.size() + terms.domain.size() > ir::max_variables) return std::nullopt;
  const Definition like = Definition::map(load.tensor().name(), split, ir::zero(load.dtype()));
  Cotangent phases = accumulated(ir::load(like, subscripts), terms);
  for (Condition& condition : phases.guard) condition.holds = ir::substitute(condition.holds, element);
  return Cotangent{Definition::map(phases.tensor.name(), shape, ir::load(phases.tensor, element)), phases.guard};
}

std::optional<Cotangent> through_diagonals(const Scalar& gather, const Terms& terms) {
  const std::uint64_t deciding = deciding_variables(gather);
  if (std::popcount(deciding) != 2) return std::nullopt;
  const int row = std::countr_zero(deciding);
  const int column = static_cast<int>(std::bit_width(deciding)) - 1;
  const std::vector<Index> axes = ir::axes_of(terms.domain);
  Sizes domain = terms.domain;
  domain[row] += domain[column] - 1;
  domain[column] = 1;
  std::vector<Index> next = axes;
  next[row] = axes[row] + 1;
  next[column] = axes[column] + 1;
  std::vector<Index> on_diagonal = ir::axes_of(domain);
  on_diagonal[row] = on_diagonal[row] - (terms.domain[column] - 1);

  std::vector<Scalar> subscripts;
  for (const Scalar& given : gather.operands()) {
    int steps_left = most_steps_to_subscript;
    const Scalar subscript = spelled_out(given, steps_left);
    if (!ir::reads_only_inside(subscript) || ir::substitute(subscript, next) != subscript) return std::nullopt;
    subscripts.push_back(ir::substitute(subscript, on_diagonal));
  }
  std::vector<Index> diagonal = axes;
  diagonal[row] = axes[row] - axes[column] + (terms.domain[column] - 1);
  const Scalar table = outlined(gather.tensor().name(), ir::gather(gather.tensor(), subscripts), domain);
  return by_way_of(ir::substitute(table, diagonal), terms);
}

Guard reach_of_windows(const Scalar& load) {
  const Sizes& shape = load.tensor().shape();
  Guard guard;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!window_stride(load.subscripts()[axis])) continue;
    const auto [lo, hi] = load.subscripts()[axis].bounds();
    if (lo > 0) guard.push_back({ir::at_most(lo, Index::axis(axis, shape[axis]))});
    if (hi < shape[axis] - 1) guard.push_back({ir::at_most(Index::axis(axis, shape[axis]), hi)});
  }
  return guard;
}

}  // namespace tensorc::kernels::derivative
