#include "compiler/plan/cost.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "compiler/analyze/variables.hpp"
#include "compiler/plan/tiled_gemm.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Op;

// The rates are those of one multiprocessor of an H100, and of one core of a recent x86 server.
constexpr double gpu_bytes_per_second = 22e9;
constexpr double gpu_flops_per_second = 390e9;
constexpr double cpu_bytes_per_second = 12e9;
constexpr double cpu_most_bytes_per_second = 120e9;
constexpr double cpu_vector_flops_per_second = 10e9;

struct LibraryTile {
  double down;
  double across;
  double speed;
};
constexpr std::array<LibraryTile, 5> gpu_tiles{
    {{128, 256, 1}, {256, 128, 1}, {128, 128, 0.9}, {64, 64, 0.68}, {32, 32, 0.45}}};

double weight_of(const ir::Scalar& node) {
  switch (node.op()) {
    case Op::constant:
    case Op::load: return 0;
    case Op::div:
    case Op::sqrt:
    case Op::rsqrt:
    case Op::gather: return 6;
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

double padded(std::int64_t extent, std::int64_t multiple) {
  return static_cast<double>(ir::round_up(extent, multiple));
}

double elements_of(const GemmSize& size) {
  const auto m = static_cast<double>(size.m);
  const auto n = static_cast<double>(size.n);
  return size.count * ((m + n) * static_cast<double>(size.k) + m * n);
}

}  // namespace

CostModel CostModel::of(const ir::Definition& sum) const {
  CostModel model = *this;
  model.options_.tf32 = options_.tf32 || sum.allows_tf32();
  return model;
}

double CostModel::launch() const { return target_.launch_seconds; }

double CostModel::moving(double bytes) const {
  if (target_.is_gpu()) return bytes / (gpu_bytes_per_second * target_.processors);
  return bytes / std::min(cpu_bytes_per_second * target_.processors, cpu_most_bytes_per_second);
}

double CostModel::peak_flops(DType dtype) const {
  const double part_bytes = std::max(size_of(ir::real_type(dtype)), 4);
  if (target_.is_gpu()) return gpu_flops_per_second * target_.processors * 4 / part_bytes;
  return cpu_vector_flops_per_second * target_.processors * target_.vector_bytes / part_bytes;
}

double CostModel::computing(double operations, DType dtype) const {
  constexpr double share_of_peak = 0.3;
  return operations * (ir::is_complex(dtype) ? 4 : 1) / (share_of_peak * peak_flops(dtype));
}

double CostModel::kernel(double operations, double bytes, DType dtype) const {
  return launch() + std::max(computing(operations, dtype), moving(bytes));
}

// Without tiles in local memory, a kernel waits for its loads.
double CostModel::reduction(double terms, double operations, double bytes, DType dtype) const {
  return kernel(terms * (operations + (target_.is_gpu() ? 3 : 0)), bytes, dtype);
}

double CostModel::generated_product(const GemmSize& size, double terms, double operations, double bytes,
                                    DType dtype) const {
  const auto [shorter, longer] = std::minmax(size.m, size.n);
  // Vectors do not fit the rows of such matrices, so their elements move one by one.
  const bool is_ragged = longer < (target_.is_gpu() ? 64 : 8) &&
                         !std::has_single_bit(static_cast<std::uint64_t>(size.n > 1 ? size.n : size.m));
  if (is_ragged) return reduction(terms, operations, (target_.is_gpu() ? 1.4 : 2) * bytes, dtype);
  if (target_.is_gpu() || shorter <= 8) return reduction(terms, operations, bytes, dtype);
  // A tile of registers multiplies and adds at once, but waits for its loads unless they stay in the nearest cache.
  const bool stays_near = std::max(size.n, size.k) <= 64 && !ir::is_complex(dtype);
  return reduction(terms, operations + (stays_near ? -0.75 : 2), bytes, dtype);
}

// A block loads, computes and stores by turns, and other blocks fill only part of its waits.
double CostModel::local(double operations, double bytes, DType dtype, double threads, int lanes) const {
  const double all_lanes = static_cast<double>(target_.vector_bytes) / std::max(size_of(ir::real_type(dtype)), 4);
  const double busy = target_.is_gpu() ? std::min(threads / (256.0 * target_.processors), 1.0)
                                       : std::min(threads / lanes / target_.processors, 1.0) * lanes / all_lanes;
  const auto [shorter, longer] =
      std::minmax({computing(operations, ir::real_type(dtype)) / busy * (target_.is_gpu() ? 1 : 0.6), moving(bytes)});
  return launch() + longer + (target_.is_gpu() ? 0.15 : 0.3) * shorter;
}

// The library picks among tiles, of which the smaller run slower. Tiles go through the multiprocessors in
// waves, and a last wave that is not full takes as long as the others, unless the library can split the sum.
double CostModel::gpu_gemm(const GemmSize& size, DType dtype) const {
  double rate = gpu_flops_per_second;
  if (ir::real_type(dtype) == DType::f64) rate *= 1.2;  // On the matrix units.
  if (options_.tf32 && ir::real_type(dtype) == DType::f32) rate *= 7;
  if (ir::is_half(dtype)) rate *= 14;

  double best = std::numeric_limits<double>::infinity();
  for (const auto& [down, across, speed] : gpu_tiles) {
    const double tiles =
        size.count * std::ceil(static_cast<double>(size.m) / down) * std::ceil(static_cast<double>(size.n) / across);
    const double slices =
        size.count > 1
            ? 1
            : std::max(std::floor(std::min(target_.processors / tiles, static_cast<double>(size.k) / 512)), 1.0);
    const double waves = std::ceil(tiles * slices / target_.processors);
    // A tile's fixed cost, in steps along k. Large ones have fewer others to hide it behind.
    const double start_up = ir::is_half(dtype) ? 256 : down >= 128 ? 56 : 32;
    const double flops = down * across * (static_cast<double>(size.k) / slices + start_up) * flops_per_term(dtype);
    best = std::min(best, waves * flops / (rate * (ir::is_half(dtype) ? speed * speed : speed)));
  }
  const double host_seconds = 5 * launch();  // What the library takes to choose a kernel.
  return std::max(1.5 * launch() + std::max(best, 1.1 * moving(elements_of(size) * size_of(dtype))), host_seconds);
}

// The library copies both operands into panels, and wakes its threads for all but small products.
double CostModel::cpu_gemm(const GemmSize& size, DType dtype) const {
  const double terms = padded(size.m, 4) * padded(size.n, 8) * static_cast<double>(size.k);
  const bool is_threaded = target_.processors > 1 && terms > 1 << 18;
  const double per_call =
      is_threaded ? 2e-6 * std::min(target_.processors, 16) : 2e-7 / std::min<double>(size.count, target_.processors);
  return size.count * (per_call + terms * flops_per_term(dtype) / peak_flops(dtype)) +
         1.1 * moving(elements_of(size) * size_of(ir::compute_type(dtype)));
}

double CostModel::tiled_gemm(const GemmSize& size, DType dtype) const {
  const double flops = choose_tiling(size, dtype, target_).terms * flops_per_term(dtype) * target_.processors;
  return launch() + std::max(flops / peak_flops(dtype), 1.1 * moving(elements_of(size) * size_of(dtype)));
}

double CostModel::gemm(const GemmSize& size, DType dtype, double calls) const {
  if (has_tiled_gemm(dtype, target_)) return tiled_gemm({size.m, size.n, size.k, size.count * calls}, dtype);
  return calls * (target_.is_gpu() ? gpu_gemm(size, dtype) : cpu_gemm(size, dtype));
}

double CostModel::triangular(const GemmSize& size, DType dtype, bool is_result) const {
  const double whole = gemm({size.m, size.n, size.k}, dtype);
  if (!target_.is_gpu()) {
    const double copying =
        is_result ? 0 : moving(2.0 * static_cast<double>(size.m) * static_cast<double>(size.n) * size_of(dtype));
    return size.count * (0.5 * whole + copying + 10 * launch());
  }
  // The last tiles leave most of the GPU idle, and trmm makes less of the matrix units than gemm does.
  const double longest_tile = gemm({128, 128, size.k, 2.0 * target_.processors}, dtype) / 2;
  const double share = !is_result && ir::real_type(dtype) == DType::f64 ? 0.6 : 0.5;
  return size.count * (share * whole + (is_result ? 0.2 : 0.4) * longest_tile + 4 * launch());
}

// Each row waits for the one before it. Threads of a CPU take different matrices, but a GPU takes one at a time.
double CostModel::lapack(double rows, double count, double flops, DType dtype) const {
  if (target_.is_gpu()) return count * (15e-6 + 0.35e-6 * rows) + flops / (0.7 * peak_flops(dtype));
  return std::ceil(count / target_.processors) * (3e-7 + 5e-8 * rows) + flops / (0.5 * peak_flops(dtype));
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
    const bool only_moves = op < Op::neg || op == Op::conj || op == Op::real || op == Op::imag;
    if (only_moves || node.dtype() == DType::boolean) continue;
    flops += !ir::is_complex(node.dtype()) ? 1 : op == Op::mul || op == Op::div ? 6 : 2;
  }
  return flops;
}

double flops_per_point(const ir::Definition& definition) {
  const double combining = ir::is_complex(definition.dtype()) ? 2 : 1;
  return flops_of(definition.body()) + (definition.kind() == ir::Definition::Kind::map ? 0 : combining);
}

double flops_per_term(DType dtype) { return ir::is_complex(dtype) ? 8 : 2; }

double bytes_read(const ir::Scalar& value, const Shape& extents) {
  double bytes = 0;
  for (const ir::Scalar& node : ir::nodes_of(value)) {
    if (!ir::is_read(node)) continue;
    const double points = points_in(extents, node.variables());
    bytes += std::min(points, static_cast<double>(ir::element_count(node.tensor().shape()))) * size_of(node.dtype());
  }
  return bytes;
}

}  // namespace tensorc::compiler
