#include "compiler/schedule/skew.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {

Nest skew_to_band(Nest nest) {
  constexpr int least_saving = 4;
  const int column = static_cast<int>(nest.shape.size()) - 1;
  const int row = column - 1;
  if (row < 0 || nest.scan || nest.mirror || std::ranges::count(nest.row_axes, row) > 0) return nest;
  const ir::Zone zone = zone_of(nest.active, nest.shape);
  if (zone.empty()) return nest;
  const ir::Interval band = zone.difference(column, row);
  if (typical(band.size()) * least_saving > std::min(typical(nest.shape[row]), typical(nest.shape[column])))
    return nest;

  std::vector<ir::Index> point = ir::axes_of(nest.shape);
  point[column] = point[row] + band.lo + ir::Index::axis(column, band.size());
  const ir::Scalar inside = all_hold(std::array{point[column], nest.shape[column] - 1 - point[column]});
  nest.shape[column] = band.size();
  nest.active = simplify(conjoin(inside, ir::substitute(nest.active, point)), ir::Facts(ir::Zone(nest.shape)));
  nest.value = ir::substitute(nest.value, point);
  nest.result.offset += band.lo * nest.result.strides[column];
  nest.result.strides[row] += nest.result.strides[column];
  return nest;
}

}  // namespace tensorc::compiler
