#include "compiler/fuse/allowance.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/variables.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;
namespace tile = ir::tile;
using Tensors = ir::NodeSet<Definition>;

/// A matrix this large is worth some time not to store, and more each time that it doubles.
constexpr double large_bytes = 1 << 30;
constexpr double time_to_spare_large = 1.5;
constexpr double time_to_spare_double = 0.25;
/// The library's speed is better known than that of a tile kernel, so one that spares no product has to win clearly.
constexpr double time_with_epilogue = 0.95;
constexpr double time_of_bare_product = 0.8;
/// A library call needs no compiling, so a gain smaller than this is no reason to do without it.
constexpr double least_seconds_gained = 1e-5;
constexpr double least_share_of_band = 0.125;
/// Generated code compensates a sum that is longer.
constexpr double longest_thin_dot = 4096;

bool is_masked(const Definition& product) { return !is_true(split_term(product).condition); }

}  // namespace

double bytes_in(const Definition& tensor) { return points_in(tensor.shape()) * size_of(tensor.dtype()); }

bool Allowance::has_gpu_library(const Draft& draft) const {
  return cost_.target().is_gpu() && cost_.target().has_blas_for(draft.reads.back().dtype());
}

bool Allowance::trails_library(const Draft& draft) const {
  if (!has_gpu_library(draft)) return false;
  const std::optional<Tiling> tiling = choose_tiling(draft.sweep.finish(draft.reads), cost_.target());
  return tiling && tiling->instruction == Tiling::Instruction::thread_fma;
}

double Allowance::for_reductions(const Draft& draft) {
  double bytes = 0;
  for (const Definition& matrix : draft.absorbed) bytes += bytes_in(matrix);
  const bool spares_product = std::ranges::any_of(
      draft.absorbed, [](const Definition& matrix) { return matrix.kind() == Definition::Kind::reduce; });
  double given = 0;
  for (const Definition& operand : draft.operands) given += bytes_in(operand);
  double share = spares_product ? 1 : time_with_epilogue;
  // Two products that spare less than they read have little to gain.
  if (spares_product && draft.members().size() == 2 && 2 * bytes < given) share = time_of_bare_product;
  if (spares_product && bytes < large_bytes && trails_library(draft)) share = time_of_bare_product;
  if (bytes >= large_bytes) share = time_to_spare_large + time_to_spare_double * std::log2(bytes / large_bytes);
  return share * costs_.apart_at_best(draft.members());
}

bool Allowance::may_be_dot(const Definition& product) {
  if (product.kind() != Definition::Kind::reduce || product.combiner() != ir::Op::add) return false;
  const bool is_short = points_in(product.reduced()) <= longest_thin_dot || ir::is_half(product.dtype());
  return (is_short && !is_masked(product)) || costs_.goes_to_library(product);
}

double Allowance::for_masked(const Draft& draft, const Tensors& products) {
  const Definition& result = draft.reads.back().tensor();
  const std::optional<Coverage>& coverage = draft.sweep.coverage();
  double filling = 0;
  if (coverage && coverage->remainder) {
    const Sizes domain = draft.sweep.expander().extents().domain(1);
    const double covered = zone_of(coverage->condition, domain).volume() / points_in(domain);
    const bool is_output = std::ranges::count(program_.outputs, result) > 0;
    // Only the other kernels store a narrow band without the rest of its square.
    if (!is_output && covered < least_share_of_band) return 0;
    if (is_output) filling = cost_.kernel(0, (1 - covered) * bytes_in(result), result.dtype());
  }
  // Blocks of unequal lengths end at different times, and have to mask the slices at an edge.
  const double share = has_gpu_library(draft) ? time_of_bare_product : time_with_epilogue;
  if (!trails_library(draft)) return share * costs_.apart(draft.members()) - filling;
  // The library's launches are no reason to compile a slower product.
  double at_best = 0;
  for (const Definition& product : products) at_best += costs_.library_at_best(product);
  return time_of_bare_product * at_best - least_seconds_gained - filling;
}

double Allowance::for_matrices(const Draft& draft, std::span<const Draft> drafts) {
  Tensors members = draft.members();
  const auto is_matrix = [&](const Definition& tensor) {
    return draft.absorbed.contains(tensor) || std::ranges::any_of(draft.reads, [&](const Scalar& read) {
             return read.tensor() == tensor && read.uses(tile::column);
           });
  };
  Tensors products;
  std::ranges::copy_if(members, std::inserter(products, products.end()), [&](const Definition& tensor) {
    return is_matrix(tensor) && tensor.kind() == Definition::Kind::reduce;
  });
  const auto is_library = std::bind_front(&RegionCosts::goes_to_library, &costs_);
  if (!std::ranges::all_of(products, std::bind_front(&Allowance::may_be_dot, this))) return 0;
  if (std::ranges::any_of(products, is_masked)) return for_masked(draft, products);
  // A product that is too thin for the library is computed inside its reader, so no map costs anything.
  if (std::ranges::none_of(products, is_library))
    return time_of_bare_product * costs_.apart(products) - least_seconds_gained;
  if (const std::optional<Definition> product = sole_library_call(members)) {
    // A kernel has to write what the library adds to, which takes about half as long as the map would.
    std::erase_if(members, [&](const Definition& tensor) { return tensor == product || is_scaling(tensor.body()); });
    // A GPU's library then takes as long again to read it. But it takes a batch of short matrices as one long one.
    const bool is_one_matrix = likely(draft.sweep.finish(draft.reads).extents.batch == 1);
    if (!members.empty() && is_one_matrix && has_gpu_library(draft) && !trails_library(draft))
      return time_with_epilogue * (costs_.library_at_best(*product) + costs_.apart(members)) - least_seconds_gained;
    return time_of_bare_product * (costs_.library_at_best(*product) + costs_.apart(members) / 2) - least_seconds_gained;
  }

  // A matrix that an earlier sweep computes too is spared only once, and its folds would be done inside this map.
  double earlier_sweeps = 0;
  for (const Draft& earlier : drafts) {
    if (std::ranges::none_of(earlier.absorbed, is_matrix)) continue;
    earlier_sweeps += earlier.time.seconds;
    members.insert(earlier.absorbed.begin(), earlier.absorbed.end());
    for (const Scalar& read : earlier.reads) {
      if (read.uses(tile::inner) || read.uses(tile::column)) members.insert(read.tensor());
    }
  }
  return time_with_epilogue * costs_.apart(members) - earlier_sweeps;
}

}  // namespace tensorc::compiler
