#include "compiler/cost/cost.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <variant>

#include "compiler/analyze/variables.hpp"
#include "compiler/cost/product_tiles.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/combiner.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;

double padded(const Size& extent, std::int64_t multiple) { return estimate(ir::round_up(typical(extent), multiple)); }

}  // namespace

CostModel CostModel::of(const ir::Definition& sum) const {
  CostModel model = *this;
  model.options_.tf32 = options_.tf32 || sum.allows_tf32();
  return model;
}

CostModel CostModel::with_gathering(double seconds) const {
  CostModel model = *this;
  model.gathering_seconds_ = seconds;
  return model;
}

double CostModel::launch() const { return target_.launch_seconds; }

double CostModel::moving(double bytes) const { return bytes / target_.bytes_per_second(); }

double CostModel::peak_flops(DType dtype) const { return target_.peak_flops(size_of(ir::real_type(dtype))); }

double CostModel::computing(double operations, DType dtype) const {
  return operations * (ir::is_complex(dtype) ? 4 : 1) / (target_.rates.kernels.share_of_peak * peak_flops(dtype));
}

double CostModel::kernel(double operations, double bytes, DType dtype) const {
  return launch() + std::max(computing(operations, dtype), moving(bytes));
}

double CostModel::reduction(double terms, double operations, double bytes, DType dtype) const {
  return kernel(terms * (operations + target_.rates.kernels.load_wait_operations), bytes, dtype) + gathering_seconds_;
}

double CostModel::generated_product(const GemmSize& size, double terms, double operations, double bytes,
                                    DType dtype) const {
  const KernelRates& rates = target_.rates.kernels;
  const auto [shorter, longer] = std::minmax(size.m, size.n);
  const bool is_ragged =
      longer < rates.ragged_below && !std::has_single_bit(static_cast<std::uint64_t>(size.n > 1 ? size.n : size.m));
  if (is_ragged) return reduction(terms, operations, rates.ragged_traffic * bytes, dtype);
  if (shorter <= rates.register_tiles_above) return reduction(terms, operations, bytes, dtype);
  const bool is_cached = std::max(size.n, size.k) <= rates.cached_extent && !ir::is_complex(dtype);
  const double extra = is_cached ? rates.cached_tile_operations : rates.uncached_tile_operations;
  return reduction(terms, operations + extra, bytes, dtype);
}

// A block loads, computes and stores by turns, and other blocks fill only part of its waits.
double CostModel::local(double operations, double bytes, DType dtype, double threads, int lanes) const {
  const BatchRates& rates = target_.rates.batches;
  const DType real = ir::real_type(dtype);
  const int all_lanes = std::max(target_.arithmetic_bytes() / std::max(size_of(real), 4), 1);
  const int used = all_lanes > 1 ? lanes : 1;  // Without vectors, each lane is a thread.
  const double busy = std::min(threads / used / (rates.threads_to_fill * target_.processors), 1.0) * used / all_lanes;
  const auto [shorter, longer] =
      std::minmax({computing(operations, real) / busy * rates.computing_time, moving(bytes)});
  return launch() + longer + rates.unhidden_share * shorter;
}

double CostModel::moving_operands(const GemmSize& size, DType dtype) const {
  const auto m = estimate(size.m);
  const auto n = estimate(size.n);
  const double elements = size.count * ((m + n) * estimate(size.k) + m * n);
  return target_.rates.product_traffic * moving(elements * size_of(dtype));
}

// A last wave that is not full takes as long as the others, unless the library can split the sum.
double CostModel::library_gemm(const TiledBlas& blas, const GemmSize& size, DType dtype) const {
  const bool is_half = ir::is_half(dtype);
  double rate = target_.rates.flops_per_second;
  if (ir::real_type(dtype) == DType::f64) rate *= blas.f64_speed;
  if (options_.tf32 && ir::real_type(dtype) == DType::f32) rate *= blas.tf32_speed;
  if (is_half) rate *= blas.half_speed;

  const auto k = estimate(size.k);
  double best = std::numeric_limits<double>::infinity();
  for (const auto& [rows, columns, speed, start_up_steps] : blas.tiles) {
    const double tiles = size.count * std::ceil(estimate(size.m) / rows) * std::ceil(estimate(size.n) / columns);
    const double slices =
        size.count > 1 ? 1 : std::max(std::floor(std::min(target_.processors / tiles, k / blas.shortest_slice)), 1.0);
    const double waves = std::ceil(tiles * slices / target_.processors);
    const double steps = k / slices + (is_half ? blas.half_start_up_steps : start_up_steps);
    const double flops = rows * columns * steps * flops_per_term(dtype);
    best = std::min(best, waves * flops / (rate * (is_half ? speed * speed : speed)));
  }
  return std::max(blas.call_launches * launch() + std::max(best, moving_operands(size, dtype)),
                  blas.choice_launches * launch());
}

double CostModel::library_gemm(const PanelBlas& blas, const GemmSize& size, DType dtype) const {
  const double terms = padded(size.m, blas.panel_rows) * padded(size.n, blas.panel_columns) * estimate(size.k);
  const bool is_threaded = target_.processors > 1 && terms > blas.threaded_above;
  const double per_call = is_threaded ? blas.wake_seconds * std::min(target_.processors, blas.most_woken)
                                      : blas.call_seconds / std::min<double>(size.count, target_.processors);
  return size.count * (per_call + terms * flops_per_term(dtype) / peak_flops(dtype)) +
         moving_operands(size, ir::compute_type(dtype));
}

double CostModel::generated_gemm(const GemmSize& size, DType dtype) const {
  return launch() +
         std::max(fastest_product_tile(size, dtype, {}, target_).value().seconds, moving_operands(size, dtype));
}

double CostModel::gemm(const GemmSize& size, DType dtype, double calls) const {
  if (generates_gemm(dtype, target_)) return generated_gemm({size.m, size.n, size.k, size.count * calls}, dtype);
  return calls * std::visit([&](const auto& blas) { return library_gemm(blas, size, dtype); }, target_.rates.blas);
}

double CostModel::library_triangle(const TiledBlas& blas, const GemmSize& size, DType dtype, bool is_result) const {
  const double share = !is_result && ir::real_type(dtype) == DType::f64 ? blas.f64_trmm_share : 0.5;
  const double longest_tile =
      gemm({blas.triangle_tile, blas.triangle_tile, size.k, 2.0 * target_.processors}, dtype) / 2;
  return share * gemm(size, dtype) + (is_result ? blas.syrk_tail : blas.trmm_tail) * longest_tile;
}

// trmm works in place, and so on a copy.
double CostModel::library_triangle(const PanelBlas& /*blas*/, const GemmSize& size, DType dtype, bool is_result) const {
  const double copied_bytes = 2.0 * estimate(size.m) * estimate(size.n) * size_of(dtype);
  return 0.5 * gemm(size, dtype) + (is_result ? 0 : moving(copied_bytes));
}

double CostModel::triangular(const GemmSize& size, DType dtype, bool is_result) const {
  const auto one = [&](const auto& blas) { return library_triangle(blas, {size.m, size.n, size.k}, dtype, is_result); };
  return size.count * (std::visit(one, target_.rates.blas) + target_.rates.triangle_launches * launch());
}

double CostModel::lapack(double rows, double count, double flops, DType dtype) const {
  const LapackRates& rates = target_.rates.lapack;
  const double turns = rates.spreads_batches ? std::ceil(count / target_.processors) : count;
  return turns * (rates.call_seconds + rates.row_seconds * rows) + flops / (rates.share_of_peak * peak_flops(dtype));
}

double weight_of(const ir::Scalar& node) {
  switch (node.op()) {
    case Op::constant:
    case Op::tuple:
    case Op::load: return 0;
    case Op::div:
    case Op::sqrt:
    case Op::rsqrt:
    case Op::hypot:
    case Op::gather: return 6;
    case Op::atan2:
    case Op::erf:
    case Op::exp:
    case Op::expm1:
    case Op::log:
    case Op::log1p:
    case Op::sin:
    case Op::cos:
    case Op::tanh: return 14;
    case Op::floor_div:
    case Op::mod: return ir::is_integer(node.dtype()) && node.operand(1).op() == Op::constant ? 2 : 60;
    case Op::pow: return 60;
    default: return 1;
  }
}

double operations_of(const ir::Scalar& value) {
  double operations = 0;
  for (const ir::Scalar& node : ir::nodes_of(value)) operations += weight_of(node);
  return operations;
}

double flops_of(const ir::Scalar& value) {
  double flops = 0;
  for (const ir::Scalar& node : ir::nodes_of(value)) {
    const Op op = node.op();
    const bool only_moves = op < Op::neg || op == Op::conj || op == Op::real || op == Op::imag || op == Op::tuple;
    if (only_moves || node.dtype() == DType::boolean) continue;
    flops += !ir::is_complex(node.dtype()) ? 1 : op == Op::mul || op == Op::div ? 6 : 2;
  }
  return flops;
}

double flops_per_point(const ir::Definition& definition) {
  const double term = flops_of(definition.body());
  if (definition.kind() == ir::Definition::Kind::map) return term;
  if (definition.carries_tuple()) return term + flops_of(ir::tuple(definition.tuple_combiner().combined));
  return term + (ir::is_complex(definition.dtype()) ? 2 : 1);
}

double flops_per_term(DType dtype) { return ir::is_complex(dtype) ? 8 : 2; }

double bytes_read(const ir::Scalar& value, const Sizes& extents) {
  double bytes = 0;
  for (const ir::Scalar& node : ir::nodes_of(value)) {
    if (!ir::is_read(node)) continue;
    const double points = points_in(extents, node.variables());
    bytes += std::min(points, estimate(ir::element_count(node.tensor().shape()))) * size_of(node.dtype());
  }
  return bytes;
}

}  // namespace tensorc::compiler
