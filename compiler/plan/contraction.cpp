#include "compiler/plan/contraction.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <optional>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/product_tiles.hpp"
#include "compiler/plan/epilogue.hpp"
#include "compiler/plan/gemm.hpp"
#include "compiler/schedule/blocking.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;

/// The other ways are better known, and the library needs no compiling, so staging has to win clearly.
constexpr double share_to_beat = 0.9;
constexpr double least_gain_of_staging = 5e-6;

/// The kernel that would store the product, with all that it reads in memory.
Nest nest_storing(const Definition& product, const TensorLayout& result, const Layouts& layouts) {
  Nest nest{product.shape(), ir::whole_load(product), truth(true)};
  const auto view = [&](const TensorLayout& layout) {
    nest.arguments.push_back({layout.dtype(), layout.alignment(), ir::offset_range(layout)});
    return View{static_cast<int>(nest.arguments.size()) - 1, layout.strides()};
  };
  nest.result = view(result);
  for (const Definition& operand : ir::operands_of(product)) nest.stored.emplace(operand, view(layouts.of(operand)));
  return nest;
}

double bytes_moved_by(const Definition& product) {
  return points_in(product.shape()) * size_of(product.dtype()) + bytes_read(product.body(), product.domain());
}

/// For a product that is thin enough to be staged, on which the library's tiles say little.
double calling_seconds(const GemmCalls& fitted, const Definition& product, const CostModel& cost) {
  const Rates& rates = cost.target().rates;
  const symbolic::Gemm& call = fitted.calls.front();
  const double moving = cost.moving(bytes_moved_by(product));
  if (!call.batch.empty()) return std::max(fitted.calling_seconds, rates.staging.thin_batch_traffic * moving);
  const bool takes_tensor_cores = ir::is_half(call.dtype) || (call.dtype == DType::f32 && call.tf32);
  const bool waits_for_memory = takes_tensor_cores && cost.target().has_tensor_cores;
  return waits_for_memory ? cost.launch() + rates.product_traffic * moving : fitted.calling_seconds;
}

/// What a CPU's kernels lose on a product that is permuted, and too large for the near caches.
double cpu_gathering_seconds(const Definition& product, const TensorLayout& result, const Layouts& layouts,
                             const CostModel& cost) {
  constexpr double fewest_bytes = 4 << 20;
  if (cost.target().is_gpu() || product.kind() != Definition::Kind::reduce || bytes_moved_by(product) < fewest_bytes)
    return 0;
  const Nest nest = nest_storing(product, result, layouts);
  const std::optional<Blocking> found = product_in(nest, survey_kernel(nest, cost.target()));
  if (!found || !found->is_permuted || found->is_thin) return 0;
  return cost.target().rates.staging.cpu_gathering_traffic * cost.moving(bytes_moved_by(product));
}

/// `rival` gives the seconds of the other way. It is asked only if the product can be staged.
bool staging_beats(const Definition& product, const TensorLayout& result, const Layouts& layouts, const CostModel& cost,
                   const std::function<double(const Blocking&)>& rival) {
  if (!cost.target().is_gpu()) return false;
  const Nest nest = nest_storing(product, result, layouts);
  const Survey survey = survey_kernel(nest, cost.target());
  const std::optional<Blocking> blocking = stageable_product(nest, survey, cost.target());
  // Without a library, tile kernels take the place of its calls, and fit thin matrices too.
  if (!blocking || (!blocking->is_permuted && generates_gemm(product.dtype(), cost.target()))) return false;
  const double allowed = share_to_beat * rival(*blocking) - least_gain_of_staging;
  return allowed > cost.moving(bytes_moved_by(product)) && can_take_less(*blocking, survey, cost.target(), allowed);
}

}  // namespace

std::optional<LibraryRoute> library_route_to(const Definition& product, const TensorLayout& result,
                                             const Layouts& layouts, const CostModel& cost) {
  return library_route(product, cost.with_gathering(cpu_gathering_seconds(product, result, layouts, cost)));
}

bool staging_beats_library(const LibraryRoute& route, const TensorLayout& result, bool is_copied,
                           const Layouts& layouts, const CostModel& cost) {
  const Definition& product = route.product.definition;
  const StagingRates& rates = cost.target().rates.staging;
  const auto writing = [&](const std::optional<LibraryRoute>& taken, const TensorLayout& layout) {
    const std::optional<GemmCalls> fitted = taken ? fit_gemm(*taken, layout, layouts, cost) : std::nullopt;
    return fitted ? calling_seconds(*fitted, product, cost) + rates.copy_time * fitted->copying_seconds
                  : std::numeric_limits<double>::infinity();
  };
  return staging_beats(product, result, layouts, cost, [&](const Blocking&) {
    const ir::Scalar load = through_plain_product(route, cost);
    const Definition plain = ir::tensors_in(load).front();
    const double copying = cost.kernel(0, 2 * points_in(product.shape()) * size_of(product.dtype()), product.dtype());
    const double through_copy =
        writing(library_route(plain, cost), Layouts::temporary(plain)) + rates.copy_time * copying;
    return is_copied ? through_copy : std::min(through_copy, writing(route, result));
  });
}

std::optional<Definition> product_to_stage_in(const ir::Scalar& value, const TensorLayout& result,
                                              const Layouts& layouts, const CostModel& cost) {
  std::vector<ir::Scalar> reductions = ir::nodes_of(value);
  std::erase_if(reductions, [](const ir::Scalar& node) {
    return !ir::is_read(node) || node.tensor().kind() != Definition::Kind::reduce;
  });
  if (!cost.target().is_gpu() || reductions.size() != 1) return std::nullopt;
  const ir::Scalar& load = reductions.front();
  if (load.op() != ir::Op::load || !is_permutation(load, result.shape())) return std::nullopt;
  const std::optional<LibraryRoute> route = library_route(load.tensor(), cost);
  const auto only_scales = [](const Epilogue& found) { return !found.addend; };
  const bool is_copied = !find_epilogue(value, result.shape(), true, only_scales);
  if (!route || !staging_beats_library(*route, layout_through(result, load), is_copied, layouts, cost))
    return std::nullopt;
  return load.tensor();
}

bool is_better_apart(std::span<const Definition> members, double seconds, const Layouts& layouts,
                     const CostModel& cost) {
  const auto is_map = [](const Definition& member) { return member.kind() == Definition::Kind::map; };
  if (std::ranges::count_if(members, is_map) + 1 != std::ssize(members)) return false;
  const Definition& product = *std::ranges::find_if_not(members, is_map);
  if (const double lost = cpu_gathering_seconds(product, layouts.of(product), layouts, cost); lost > 0) {
    const std::optional<LibraryRoute> route = library_route(product, cost.with_gathering(lost));
    return route && route->seconds + 2 * cost.moving(bytes_moved_by(product)) < seconds + lost;
  }
  double other_bytes = 0;
  for (const Definition& member : members) {
    if (member != product && reads(member.body(), product))

      other_bytes += bytes_read(member.body(), member.shape()) - points_in(product.shape()) * size_of(product.dtype());
  }
  return product.kind() == Definition::Kind::reduce &&
         staging_beats(product, layouts.of(product), layouts, cost, [&](const Blocking& blocking) {
           if (blocking.is_permuted)
             return seconds + cost.target().rates.staging.gathering_traffic * cost.moving(bytes_moved_by(product));
           // What the maps read would slow the staged kernel as much.
           return members.size() <= 2 ? seconds - cost.moving(std::max(other_bytes, 0.0)) : 0;
         });
}

}  // namespace tensorc::compiler
