#include "compiler/fuse/diagonals.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/fuse/members.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;

constexpr std::int64_t strip_width = 128;
constexpr std::int64_t fewest_strips = 4;

/// An axis of a sum, and the sign with which it stands beside the summed variable in a subscript.
struct Diagonal {
  int axis;
  Size sign;
};

std::optional<Diagonal> diagonal_of(const Definition& sum) {
  if (!can_sum_items(sum) || sum.reduced().size() != 1 || likely(sum.reduced()[0] < fewest_strips * strip_width) ||
      sum.rank() + 2 > max_rank)
    return std::nullopt;
  const int summed = sum.rank();
  for (const ir::Scalar& node : ir::nodes_of(sum.body())) {
    if (node.op() != ir::Op::load || node.tensor().kind() == Definition::Kind::input) continue;
    const std::vector<Index>& subscripts = node.subscripts();
    if (std::ranges::count(subscripts, 1, [&](const Index& index) { return index.coefficient(summed); }) != 2) continue;
    for (const Index& subscript : subscripts) {
      for (int axis = 0; axis < summed && subscript.is_linear() && subscript.uses(summed); ++axis) {
        if (magnitude(subscript.coefficient(axis)) == 1) return Diagonal{axis, subscript.coefficient(axis)};
      }
    }
  }
  return std::nullopt;
}

Definition by_strips(const Definition& sum, const Diagonal& diagonal) {
  const auto [axis, sign] = diagonal;
  const Size count = sum.shape()[axis];
  const Size length = sum.reduced()[0];
  const auto signed_as = [&](const Index& number) { return sign > 0 ? number : count - 1 - number; };

  Sizes shape = sum.shape();
  shape[axis] += strip_width;
  shape.push_back(strip_width);
  std::vector<Index> point = ir::axes_of(shape);
  const Index number = point[axis] - point.back();
  point[axis] = signed_as(number);
  point.back() = point.back() + Index::axis(sum.rank() + 1, ir::ceil_div(length, strip_width)) * strip_width;
  const ir::Scalar exists = all_hold(std::array{number, count - 1 - number, length - 1 - point.back()});
  const Definition strips = simplify(sum.with_domain(shape, {ir::ceil_div(length, strip_width)},
                                                     masked(exists, as_computed(ir::substitute(sum.body(), point)))));

  point = ir::axes_of(sum.shape());
  point.push_back(Index::axis(sum.rank(), strip_width));
  point[axis] = signed_as(point[axis]) + point.back();
  Definition all = simplify(sum.with_domain(sum.shape(), {strip_width}, ir::load(strips, point)));
  if (all.dtype() == sum.dtype()) return all;
  return Definition::map(sum.name(), sum.shape(), ir::cast(ir::whole_load(all), sum.dtype()));
}

}  // namespace

ir::Program reduce_diagonals_by_strips(const ir::Program& program, RegionFinder& finder) {
  const ir::Program cut = ir::rewrite(program, [](const Definition& /*original*/, const Definition& current) {
    const std::optional<Diagonal> diagonal = diagonal_of(current);
    return diagonal ? by_strips(current, *diagonal) : current;
  });
  return cut.outputs != program.outputs && finder.elements_spared(cut) > finder.elements_spared(program) ? cut
                                                                                                         : program;
}

}  // namespace tensorc::compiler
