#include "compiler/cost/solver_route.hpp"

#include <algorithm>
#include <limits>

#include "compiler/analyze/calls.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Routine;

/// With a library, longer sides than these are left to it.
constexpr std::int64_t most_kernel_columns = 128;
constexpr std::int64_t most_kernel_rows = 1024;
/// Without one, an item may take so many operations. It has just one block, and a GPU may end a kernel that runs long.
constexpr double most_item_operations = 4e9;

bool can_be_cut(const ir::Definition& call) {
  return call.calls(Routine::cholesky) || call.calls(Routine::solve_triangular);
}

bool is_small(const ir::Definition& call, const Target& target) {
  const auto& [rows, columns] = call.call().operands.back();
  return (call.calls(Routine::solve_triangular) ? columns : Size(0)) <= room_beside(rows, call.dtype(), target);
}

/// How one item of a routine fares.
struct RoutineWork {
  double operations_per_flop;  ///< In a kernel. Jacobi's rotations take many more than the library's methods do.
  double steps;                ///< Those of a kernel that wait for each other, however many threads it has.
  double row_waits;            ///< What a row takes in the library, against one of a Cholesky factor.
};

RoutineWork work_of(const ir::Definition& call) {
  const double m = estimate(call.call().operands.front().rows);
  const double n = estimate(call.call().operands.front().columns);
  switch (call.call().routine) {
    case Routine::lu: return {2.5, 1.5 * n * n, 4};
    case Routine::qr: return {1.5, 3 * m * n, 8};
    case Routine::eigh: return {13, 240 * n, 35};
    case Routine::svd: return {6, 8 * n * (m + 30), 90};
    case Routine::band_cholesky:
    case Routine::band_solve: return {3, m * (15 + n), 0};
    // A row of a solve is a shorter wait than one of a factorization, and that of a vector much shorter.
    case Routine::solve_triangular: return {1, 0, std::min(estimate(call.call().operands.back().columns), 4.0) / 6};
    default: return {1, 0, 1};
  }
}

double kernel_operations(const ir::Definition& call) {
  constexpr double operations_per_element = 20;
  return work_of(call).operations_per_flop * flops_of_call(call) +
         operations_per_element *
             points_in(call.domain(), ~(is_band(call) ? VariableSet{1} << (call.domain().size() - 1) : 0));
}

double kernel_seconds(const ir::Definition& call, const CostModel& cost) {
  const Target& target = cost.target();
  const DType dtype = call.body().dtype();
  const double count = points_in(ir::batch_of(call));
  const double lanes = std::min<double>(std::max(target.arithmetic_bytes() / size_of(ir::real_type(dtype)), 1), count);
  const double team =
      std::min<double>(points_in(call.domain()) / std::max(count, 1.0), std::min(target.most_threads, 256));
  // Beside its matrix, an item holds up to two of vectors.
  const double item_bytes =
      (call.calls(Routine::lu) ? 1 : 3) * points_in(call.domain()) / std::max(count, 1.0) * size_of(dtype);
  const bool spills =
      !is_band(call) && item_bytes > static_cast<double>(std::max(target.local_bytes, target.pipeline_bytes));
  const BatchRates& rates = target.rates.batches;
  return cost.local((spills ? rates.spilt_routine_time : rates.routine_time) * kernel_operations(call),
                    2 * points_in(call.domain()) * size_of(dtype), dtype, std::max(count * team, 1.0),
                    std::max(static_cast<int>(lanes), 1)) +
         rates.step_seconds * work_of(call).steps;
}

}  // namespace

std::int64_t room_beside(std::int64_t n, DType dtype, const Target& target) {
  constexpr std::int64_t most_small_columns = 128;
  // The rest of local memory is for padding, and for what is done before and after.
  const std::int64_t most_small_bytes = target.local_bytes / 2;
  if (n > most_small_rows) return -1;
  return std::min(most_small_columns, most_small_bytes / (std::max<std::int64_t>(n, 1) * size_of(dtype)) - n);
}

bool suits_kernel(const ir::Definition& call, const CostModel& cost) {
  if (can_be_cut(call)) return is_small(call, cost.target());
  if (is_band(call)) return true;
  if (ir::is_sort(call.call().routine)) return false;
  const std::optional<double> library = library_seconds(call, cost);
  if (!library) return kernel_operations(call) <= most_item_operations * points_in(ir::batch_of(call));
  const auto& [rows, columns] = call.call().operands.front();
  return rows <= most_kernel_rows && columns <= most_kernel_columns && kernel_seconds(call, cost) < *library;
}

// The others must first be kept from what is not finite.
bool can_leave_to_library(const ir::Definition& call, const CostModel& cost) {
  return (can_be_cut(call) || call.calls(Routine::lu)) && library_seconds(call, cost).has_value();
}

std::optional<double> library_seconds(const ir::Definition& call, const CostModel& cost) {
  const std::int64_t rows = call.call().operands.back().rows;
  const std::int64_t columns = call.call().operands.back().columns;

  if (!cost.target().has_lapack || is_band(call) || std::max(rows, columns) > std::numeric_limits<std::int32_t>::max())
    return std::nullopt;
  const DType dtype = call.body().dtype();
  const double matrices = points_in(ir::batch_of(call));
  double bytes = 0;
  for (const auto& [height, width] : call.call().operands)
    bytes += matrices * estimate(height * width) * size_of(dtype);
  return cost.kernel(0, 3 * bytes, dtype) +
         cost.lapack(work_of(call).row_waits * static_cast<double>(rows), matrices, flops_of_call(call), dtype);
}

std::optional<double> seconds_for_call(const ir::Definition& call, const CostModel& cost) {
  const std::optional<double> library = library_seconds(call, cost);
  const bool is_for_kernel = suits_kernel(call, cost);
  if (!is_for_kernel && (library || !can_be_cut(call))) return library;
  if (!can_be_cut(call)) return kernel_seconds(call, cost);
  const double bytes = 2 * points_in(call.domain()) * size_of(call.body().dtype());
  return cost.kernel(flops_of_call(call), bytes, ir::real_type(call.body().dtype()));
}

}  // namespace tensorc::compiler
