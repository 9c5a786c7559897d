#include "compiler/algebra/parts.hpp"

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/demand.hpp"
#include "ir/tensor/walk.hpp"
#include "kernels/build.hpp"

namespace tensorc::compiler::algebra {

ir::Program with_read_parts_picked(const ir::Program& program) {
  const ir::NodeMap<ir::Definition, ir::Zone> demands = demands_of(program);
  return ir::rewrite(program, [&](const ir::Definition& original, const ir::Definition& current) {
    if (!current.calls(ir::Routine::solve) || demands.at(original).empty()) return current;
    Expr part = kernels::to_expr(current);
    std::vector<ir::Index> subscripts = ir::axes_of(current.shape());
    ir::Scalar is_read = truth(true);
    for (const int axis : {current.rank() - 1, current.rank() - 2}) {
      const ir::Interval range = demands.at(original).range(axis);
      const Size& extent = current.shape()[axis];
      if (!likely(2 * range.size() <= extent) || surely(extent == 1)) continue;
      const Expr picker = eye(range.size(), extent, range.lo, current.dtype());
      part = axis == current.rank() - 1 ? matmul(part, picker.mT()) : matmul(picker, part);
      is_read =
          conjoin(is_read, conjoin(ir::at_most(range.lo, subscripts[axis]), ir::at_most(subscripts[axis], range.hi)));
      subscripts[axis] = subscripts[axis] - range.lo;
    }
    if (is_true(is_read)) return current;
    return ir::Definition::map(current.name(), current.shape(), masked(is_read, kernels::at(part, subscripts)));
  });
}

}  // namespace tensorc::compiler::algebra
