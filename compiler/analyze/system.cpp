#include "compiler/analyze/system.hpp"

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/simplify.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

using ir::Definition;

System system_of(const Definition& solve) {
  const int row = solve.rank() - 2;
  const Size n = solve.shape()[row];

  Sizes square = solve.shape();
  square.back() = n;
  const std::vector<ir::Index> in_matrix = ir::axes_of(square);
  const ir::Scalar is_read = ir::in_triangle(solve.triangle(), in_matrix[row], in_matrix.back());

  std::vector<ir::Index> beside = ir::axes_of(solve.shape());
  beside.back() = beside.back() + n;
  return {simplify(Definition::map("triangle", square, masked(is_read, ir::substitute(solve.body(), in_matrix)))),
          simplify(Definition::map(solve.name(), solve.shape(), ir::substitute(solve.body(), beside)))};
}

double flops_of_solver(const Definition& solver) {
  const auto n = estimate(solver.shape()[solver.rank() - 2]);
  const double each = solver.kind() == Definition::Kind::cholesky ? n / 3 : n;
  return estimate(ir::element_count(solver.shape())) * each * (ir::is_complex(solver.dtype()) ? 4 : 1);
}

}  // namespace tensorc::compiler
