#include "compiler/cost/solver_route.hpp"

#include <algorithm>
#include <limits>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

std::int64_t room_beside(std::int64_t n, DType dtype, const Target& target) {
  constexpr std::int64_t most_small_columns = 128;
  // The rest of local memory is for padding, and for what is done before and after.
  const std::int64_t most_small_bytes = target.local_bytes / 2;
  if (n > most_small_rows) return -1;
  return std::min(most_small_columns, most_small_bytes / (std::max<std::int64_t>(n, 1) * size_of(dtype)) - n);
}

bool is_small(const ir::Definition& call, const Target& target) {
  const auto& [rows, columns] = call.call().operands.back();
  const bool solves = call.calls(ir::Routine::solve_triangular);
  if (!solves && !call.calls(ir::Routine::cholesky)) return false;
  return (solves ? columns : Size(0)) <= room_beside(rows, call.dtype(), target);
}

std::optional<double> library_seconds(const ir::Definition& call, const CostModel& cost) {
  const std::int64_t rows = call.call().operands.back().rows;
  const std::int64_t columns = call.call().operands.back().columns;
  const bool is_band = call.calls(ir::Routine::band_cholesky) || call.calls(ir::Routine::band_solve);
  if (!cost.target().has_lapack || is_band || std::max(rows, columns) > std::numeric_limits<std::int32_t>::max())
    return std::nullopt;
  const DType dtype = call.body().dtype();
  const double matrices = points_in(ir::batch_of(call));
  double bytes = 0;
  for (const auto& [height, width] : call.call().operands)
    bytes += matrices * estimate(height * width) * size_of(dtype);
  // A row of a solve is a shorter wait than one of a factorization, and that of a vector much shorter.
  const double waiting =
      call.calls(ir::Routine::solve_triangular) ? static_cast<double>(std::min<std::int64_t>(columns, 4)) / 6 : 1;
  return cost.kernel(0, 3 * bytes, dtype) +
         cost.lapack(waiting * static_cast<double>(rows), matrices, flops_of_call(call), dtype);
}

std::optional<double> seconds_for_call(const ir::Definition& call, const CostModel& cost) {
  const std::optional<double> library = library_seconds(call, cost);
  const bool can_be_cut = call.calls(ir::Routine::cholesky) || call.calls(ir::Routine::solve_triangular);
  if (!is_small(call, cost.target()) && (library || !can_be_cut)) return library;
  const double bytes = 2 * points_in(call.domain()) * size_of(call.body().dtype());
  return cost.kernel(flops_of_call(call), bytes, ir::real_type(call.body().dtype()));
}

}  // namespace tensorc::compiler
