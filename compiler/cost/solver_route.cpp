#include "compiler/cost/solver_route.hpp"

#include <algorithm>
#include <limits>

#include "compiler/analyze/system.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/layout.hpp"

namespace tensorc::compiler {

std::int64_t room_beside(std::int64_t n, DType dtype, const Target& target) {
  constexpr std::int64_t most_small_columns = 128;
  // The rest of local memory is for padding, and for what is done before and after.
  const std::int64_t most_small_bytes = target.local_bytes / 2;
  if (n > most_small_rows) return -1;
  return std::min(most_small_columns, most_small_bytes / (std::max<std::int64_t>(n, 1) * size_of(dtype)) - n);
}

bool is_small(const ir::Definition& solver, const Target& target) {
  const std::int64_t rows = solver.shape()[solver.rank() - 2];
  return solver.domain().back() - rows <= room_beside(rows, solver.dtype(), target);
}

std::optional<double> library_seconds(const ir::Definition& solver, const CostModel& cost) {
  const Sizes& shape = solver.shape();
  const std::int64_t rows = shape[solver.rank() - 2];
  const std::int64_t columns = shape.back();
  if (!cost.target().has_lapack || std::max(rows, columns) > std::numeric_limits<std::int32_t>::max())
    return std::nullopt;
  const auto matrices = estimate(ir::element_count(Sizes(shape.begin(), shape.end() - 2)));
  const double bytes = points_in(solver.domain()) * size_of(solver.dtype());
  // A row of a solve is a shorter wait than one of a factorization, and that of a vector much shorter.
  const double waiting =
      solver.kind() == ir::Definition::Kind::solve ? static_cast<double>(std::min<std::int64_t>(columns, 4)) / 6 : 1;
  return cost.kernel(0, 3 * bytes, solver.dtype()) +
         cost.lapack(waiting * static_cast<double>(rows), matrices, flops_of_solver(solver), solver.dtype());
}

}  // namespace tensorc::compiler
