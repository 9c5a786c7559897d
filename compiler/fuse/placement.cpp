#include "compiler/fuse/placement.hpp"

#include <algorithm>

#include "ir/layout.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

constexpr int no_axis = -1;
/// Orders grow as a factorial.
constexpr std::size_t most_reordered = 3;

Placement placed_as(const ir::Definition& tensor, const std::vector<int>& batch, int row, int inner) {
  const Shape& shape = tensor.shape();
  Shape extents;
  for (const int axis : batch) extents.push_back(shape[axis]);
  const std::int64_t items = ir::element_count(extents);
  const std::vector<Index> digits = ir::unflatten(Index::axis(ir::tile::batch, items), extents);
  std::vector<Index> subscripts(shape.size());
  for (std::size_t n = 0; n < batch.size(); ++n) subscripts[batch[n]] = digits[n];
  subscripts[row] = Index::axis(ir::tile::row, shape[row]);
  if (inner != no_axis) subscripts[inner] = Index::axis(ir::tile::inner, shape[inner]);
  return {items, shape[row], ir::load(tensor, subscripts)};
}

}  // namespace

std::vector<Placement> placements_of(const ir::Definition& tensor, bool any_order) {
  std::vector<int> axes;
  for (int axis = tensor.rank(); axis-- > 0;) {
    if (tensor.shape()[axis] > 1) axes.push_back(axis);
  }
  std::vector<int> inners = axes;
  inners.push_back(no_axis);
  std::vector<Placement> placements;
  for (const int inner : inners) {
    for (const int row : axes) {
      if (row == inner) continue;
      std::vector<int> batch(axes.rbegin(), axes.rend());
      std::erase_if(batch, [&](int axis) { return axis == row || axis == inner; });
      do {
        placements.push_back(placed_as(tensor, batch, row, inner));
      } while (any_order && batch.size() <= most_reordered && std::ranges::next_permutation(batch).found);
    }
  }
  std::ranges::stable_sort(placements, std::greater(), [](const Placement& placement) {
    return std::pair(placement.read.uses(ir::tile::inner), placement.rows);
  });
  return placements;
}

}  // namespace tensorc::compiler
