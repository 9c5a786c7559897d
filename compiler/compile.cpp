#include "compiler/compile.hpp"

#include <utility>

#include "compiler/algebra/algebra.hpp"
#include "compiler/analyze/demand.hpp"
#include "compiler/analyze/support.hpp"
#include "compiler/analyze/types.hpp"
#include "compiler/fuse/by_rows.hpp"
#include "compiler/fuse/diagonals.hpp"
#include "compiler/fuse/outline.hpp"
#include "compiler/fuse/pick.hpp"
#include "compiler/fuse/regions.hpp"
#include "compiler/plan/assemble.hpp"
#include "compiler/plan/bands.hpp"
#include "compiler/plan/instantiate.hpp"
#include "compiler/plan/join.hpp"
#include "compiler/rewrite/arguments.hpp"
#include "compiler/rewrite/concatenations.hpp"
#include "compiler/rewrite/faults.hpp"
#include "compiler/rewrite/fuse.hpp"
#include "compiler/rewrite/integers.hpp"
#include "compiler/rewrite/mirror.hpp"
#include "compiler/rewrite/narrow.hpp"
#include "compiler/rewrite/regroup.hpp"
#include "compiler/rewrite/small_operands.hpp"
#include "compiler/rewrite/solvers.hpp"
#include "compiler/rewrite/split.hpp"
#include "compiler/scatter/expand.hpp"
#include "compiler/scatter/sort.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/verify.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

/// The tensors that tile kernels stand for.
ir::NodeSet<ir::Definition> members_of(std::span<const Region> regions) {
  ir::NodeSet<ir::Definition> streamed;
  for (const Region& region : regions) streamed.insert(region.members.begin(), region.members.end());
  return streamed;
}

/// Those, and what has too few terms to gain much by a split, as the sum of an earlier split's parts has.
ir::NodeSet<ir::Definition> streamed_or_short(const ir::Program& program, RegionFinder& finder) {
  constexpr std::int64_t fewest_terms = 1 << 12;
  ir::NodeSet<ir::Definition> found = members_of(finder.regions_of(program));
  for (const ir::Definition& tensor : ir::definitions_of(program.outputs)) {
    if (typical(ir::element_count(tensor.reduced())) < fewest_terms) found.insert(tensor);
  }
  return found;
}

}  // namespace

symbolic::Plan compile_symbolic(const ir::Program& program, std::span<const TensorLayout> inputs,
                                std::span<const TensorLayout> results, const Target& target, const Options& options,
                                const PassObserver& observer, std::span<const int> donated) {
  const CostModel cost(target, options);
  ir::Program current = with_fault_outputs(program);
  std::vector<ir::Check> checks = std::exchange(current.checks, {});
  std::vector<TensorLayout> outputs(results.begin(), results.end());

  // Runs a pass, checks and shows what it made, and says whether that is new.
  const auto run = [&](std::string_view name, const auto& pass, auto&&... context) {
    const ir::Program before = std::exchange(current, pass(current, context...));
    if (current.outputs == before.outputs) return false;
    ir::verify(current);
    if (observer) observer(name, current);
    return true;
  };

  std::vector<std::string> notes;
  const auto algebra = [&](const ir::Program& given) {
    auto [rewritten, doubt, used] = apply_algebra(given, cost);
    notes = std::move(used);
    if (!doubt) return rewritten;
    // It comes before the other checks, whose data may be wrong if it fails. The inputs are then needed again.
    rewritten.outputs.insert(rewritten.outputs.begin() + std::ssize(results), *doubt);
    checks.insert(checks.begin(), {*doubt, {0, 0}, "the identities that were tried must suit the data", true});
    donated = {};
    return rewritten;
  };

  run("expand sorts", expand_sorts, cost);
  run("narrow integers", narrow_integers, target);
  run("inline views", inline_views);
  if (run("algebra", algebra)) {
    run("narrow integers", narrow_integers, target);
    run("inline views", inline_views);
  }
  outputs.resize(current.outputs.size(), TensorLayout(DType::u32, {}, {}, workspace_alignment));

  require_types(current, target);
  if (run("choose scatters", choose_scatters, cost)) {
    run("narrow integers", narrow_integers, target);
    run("inline views", inline_views);
  }
  if (run("cut solvers", cut_solvers, cost)) run("inline views", inline_views);
  if (!options.strict && run("split concatenations", split_concatenations)) run("inline views", inline_views);
  if (!options.strict && run("expose zeros", expose_zeros)) run("inline views", inline_views);
  run("narrow", narrow, cost);
  run("mask unread", mask_unread);
  if (!options.strict && run("regroup", regroup, cost)) run("inline views", inline_views);
  if (run("mirror", mirror_products, cost)) run("mask unread", mask_unread);
  run("fuse", fuse, cost);
  if (run("expand scatters", expand_scatters, cost)) {
    run("narrow integers", narrow_integers, target);
    run("inline views", inline_views);
    run("fuse", fuse, cost);
  }
  RegionFinder finder(inputs, outputs, cost);
  if (!options.strict && run("pick", pick_elements, finder, cost)) run("fuse", fuse, cost);
  if (!options.strict && run("reduce by rows", reduce_by_rows, finder)) run("inline views", inline_views);
  if (!options.strict) run("reduce diagonals", reduce_diagonals_by_strips, finder);
  if (!options.strict) run("outline factors", outline_factors, finder);
  const Layouts layouts(current, inputs, outputs);
  const bool streams = !finder.regions_of(current).empty();
  if (run("split", split_reductions, layouts, members_of(finder.regions_of(current)), cost)) {
    run("fuse", fuse, cost);
    // The tile kernels of the new program may leave out a sum that was kept whole for them.
    if (streams &&
        run("split", split_reductions, Layouts(current, inputs, outputs), streamed_or_short(current, finder), cost))
      run("fuse", fuse, cost);
  }
  run("pack small operands", pack_small_operands, layouts, members_of(finder.regions_of(current)), cost);
  run("limit arguments", limit_arguments, target);
  std::vector<Stored> stored = compact_bands(place(current, finder.regions_of(current), inputs, outputs, cost));
  symbolic::Plan plan =
      assemble(join_kernels(std::move(stored), checks.size(), donated, cost), checks, donated, target);
  plan.notes = std::move(notes);
  return plan;
}

Plan compile(const ir::Program& program, std::span<const Descriptor> inputs, std::span<const Descriptor> results,
             const Target& target, const Options& options, const PassObserver& observer, std::span<const int> donated) {
  return instantiate_whole(
      compile_symbolic(program, layouts_of(inputs), layouts_of(results), target, options, observer, donated));
}

}  // namespace tensorc::compiler
