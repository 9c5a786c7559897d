#include "compiler/lower/tiling.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/lower/backend.hpp"
#include "compiler/schedule/indexer.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

/// For one point of the sweep: the terms of its dots, and the cost of the rest by `measure`.
std::pair<double, double> work_per_point(const ir::tile::Kernel& kernel, double (*measure)(const ir::Scalar&)) {
  double terms = 0;
  double others = 0;
  for (const ir::tile::Statement& statement : kernel.sweep) {
    if (const auto* dot = std::get_if<ir::tile::Dot>(&statement)) {
      terms += estimate(dot->width());
    } else if (const auto* sum = std::get_if<ir::tile::RowSum>(&statement)) {
      terms += estimate(ir::tile::width_of(sum->place));
    } else if (const auto* fold = std::get_if<ir::tile::Fold>(&statement)) {
      others += 1 + measure(fold->value);
    } else if (target_of(statement).uses(ir::tile::column)) {
      others += measure(sources_of(statement).back());
    }
  }
  return {terms, others};
}

/// What a kernel's dots must read and its sweep must write.
double least_bytes_of(const ir::tile::Kernel& kernel) {
  double bytes = 0;
  for (const ir::tile::Statement& statement : kernel.sweep) {
    if (const auto* dot = std::get_if<ir::tile::Dot>(&statement)) {
      const Sizes domain = kernel.extents.domain(dot->width());
      bytes += bytes_read(dot->right, domain) + (dot->sums_columns() ? 0 : bytes_read(dot->left, domain));
    } else if (const auto* store = std::get_if<ir::tile::Store>(&statement)) {
      bytes += bytes_read(store->place, kernel.extents.domain(1));
    }
  }
  return bytes;
}

/// The blocks that run at once.
double places_for(const Tiling& tiling, const Target& target) {
  const auto threads = static_cast<double>(target.rates.tiles.threads_to_fill);
  return target.processors * std::max(threads / tiling.layout.threads(), 1.0);
}

}  // namespace

Footprint::Footprint(const ir::tile::Kernel& kernel) {
  for (const ir::tile::Dot& dot : dots_of(kernel)) {
    (dot.sums_columns() ? sums : factors) += typical(dot.width());
    products += dot.sums_columns() ? 0 : 1;
  }
  for (const ir::tile::Statement& statement : kernel.sweep) {
    const DType dtype = target_of(statement).dtype();
    if (ir::is_inexact(dtype) && size_of(dtype) > size_of(computed)) computed = dtype;
  }
  products = std::max<std::int64_t>(products, 1);
  totals = std::ranges::count_if(kernel.before, [](const ir::tile::Statement& statement) {
    return !target_of(statement).uses(ir::tile::column) && !target_of(statement).uses(ir::tile::inner);
  });
  matrices = std::ranges::count_if(
      kernel.before, [](const ir::tile::Statement& statement) { return target_of(statement).uses(ir::tile::column); });
}

int covering(const Size& extent, int unit, int most) {
  return static_cast<int>(std::bit_ceil(
      static_cast<std::uint64_t>(std::min<std::int64_t>(ir::ceil_div(Indexer::usual(extent), unit), most))));
}

ir::Scalar visited_by(const ir::tile::Kernel& kernel) {
  ir::Scalar visited = truth(true);
  for (const ir::tile::Literal& literal : kernel.tiles.literals)
    visited = conjoin(visited, implied_on_indices(literal.condition, literal.truth));
  return visited;
}

std::optional<Tiling> choose_tiling(const ir::tile::Kernel& kernel, const Target& target) {
  return (target.is_gpu() ? gpu_backend() : cpu_backend()).choose_tiling(kernel, target);
}

Size steps_of(const ir::tile::Kernel& kernel, const Tiling& tiling) {
  return kernel.sweeps_items() ? kernel.summed_items : ir::ceil_div(kernel.extents.columns, tiling.columns);
}

Size blocks_in_part(const ir::tile::Kernel& kernel, const Tiling& tiling) {
  const ir::tile::Extents& extents = kernel.extents;
  return extents.batch / kernel.summed_items * ir::ceil_div(extents.rows, tiling.rows()) *
         (kernel.sweeps_items() ? ir::ceil_div(extents.columns, tiling.columns) : Size(1));
}

Size parts_wanted(const ir::tile::Kernel& kernel, const Tiling& tiling, const Target& target) {
  const std::int64_t steps = typical(steps_of(kernel, tiling));
  const bool carries = carries_values(kernel);
  if (!carries && tiling.left == Tiling::Left::sliced && target.is_gpu()) return steps_of(kernel, tiling);

  // A block takes about two steps to start and end. Parts that carry values need another kernel to merge them.
  constexpr double overhead_steps = 2;
  constexpr double least_gain = 1.03;
  constexpr double least_gain_with_merge = 1.2;
  constexpr double most_waves = 8;
  const double places = places_for(tiling, target);
  const double blocks = estimate(blocks_in_part(kernel, tiling));
  const auto duration = [&](std::int64_t parts) {
    return std::ceil(blocks * static_cast<double>(parts) / places) *
           (static_cast<double>(ir::ceil_div(steps, parts)) + overhead_steps);
  };
  std::int64_t best = 1;
  const auto most = std::min(steps, static_cast<std::int64_t>(most_waves * places / blocks));
  for (std::int64_t parts = 2; parts <= most; ++parts) {
    if (duration(parts) * least_gain < duration(best)) best = parts;
  }
  return carries && duration(best) * least_gain_with_merge > duration(1) ? 1 : best;
}

double flops_of(const ir::tile::Kernel& kernel, double points) {
  const auto [terms, others] = work_per_point(kernel, flops_of);
  return points * (2 * terms + others);
}

double seconds_for(const ir::tile::Kernel& kernel, const Tiling& tiling, double points, const CostModel& cost) {
  const auto [terms, others] = work_per_point(kernel, operations_of);
  const double term = backend_for(tiling).seconds_per_term(kernel, tiling, cost);
  const double padding = estimate(ir::round_up(kernel.extents.rows, tiling.rows())) / estimate(kernel.extents.rows);
  const double blocks = estimate(blocks_in_part(kernel, tiling) * kernel.parts);
  const double idling = std::max(1.0, places_for(tiling, cost.target()) / blocks);
  const double for_each_point = terms * term + 0.5 * cost.computing(others, Footprint(kernel).computed);
  return cost.launch() + idling * std::max(points * padding * for_each_point, cost.moving(least_bytes_of(kernel)));
}

}  // namespace tensorc::compiler
