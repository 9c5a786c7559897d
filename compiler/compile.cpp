#include "compiler/compile.hpp"

#include <algorithm>
#include <utility>

#include "compiler/algebra/algebra.hpp"
#include "compiler/analyze/demand.hpp"
#include "compiler/analyze/support.hpp"
#include "compiler/analyze/types.hpp"
#include "compiler/compressed/by_entries.hpp"
#include "compiler/compressed/chains.hpp"
#include "compiler/fuse/by_rows.hpp"
#include "compiler/fuse/diagonals.hpp"
#include "compiler/fuse/outline.hpp"
#include "compiler/fuse/pick.hpp"
#include "compiler/fuse/regions.hpp"
#include "compiler/fuse/unions.hpp"
#include "compiler/plan/assemble.hpp"
#include "compiler/plan/bands.hpp"
#include "compiler/plan/instantiate.hpp"
#include "compiler/plan/join.hpp"
#include "compiler/rewrite/arguments.hpp"
#include "compiler/rewrite/concatenations.hpp"
#include "compiler/rewrite/faults.hpp"
#include "compiler/rewrite/fuse.hpp"
#include "compiler/rewrite/integers.hpp"
#include "compiler/rewrite/narrow.hpp"
#include "compiler/rewrite/regroup.hpp"
#include "compiler/rewrite/small_operands.hpp"
#include "compiler/rewrite/solvers.hpp"
#include "compiler/rewrite/split.hpp"
#include "compiler/scatter/expand.hpp"
#include "compiler/scatter/sort.hpp"
#include "compiler/stages.hpp"
#include "compiler/symmetry/mirror.hpp"
#include "compiler/symmetry/wedges.hpp"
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

/// Runs a pass, checks and shows what it made, and says whether that is new.
auto runner_on(ir::Program& current, const PassObserver& observer) {
  return [&current, &observer](std::string_view name, const auto& pass, auto&&... context) {
    const ir::Program before = std::exchange(current, pass(current, context...));
    if (current.outputs == before.outputs) return false;
    ir::verify(current);
    if (observer) observer(name, current);
    return true;
  };
}

}  // namespace

Restructured restructure(const ir::Program& program, const CostModel& cost, const PassObserver& observer) {
  const Target& target = cost.target();
  const Options& options = cost.options();
  ir::Program current = with_fault_outputs(program);
  std::vector<ir::Check> checks = std::exchange(current.checks, {});
  const auto run = runner_on(current, observer);

  std::vector<std::string> notes;
  const auto with_doubt = [&](ir::Program rewritten, const std::optional<ir::Definition>& doubt, const char* demand) {
    if (!doubt) return rewritten;
    // It comes before the other checks, whose data may be wrong if it fails.
    rewritten.outputs.insert(rewritten.outputs.begin() + std::ssize(program.outputs), *doubt);
    checks.insert(checks.begin(), {*doubt, {0, 0}, demand, true});
    return rewritten;
  };
  const auto algebra = [&](const ir::Program& given) {
    auto [rewritten, doubt, used] = apply_algebra(given, cost);
    notes = std::move(used);
    return with_doubt(std::move(rewritten), doubt, "the identities that were tried must suit the data");
  };
  const auto by_entries = [&](const ir::Program& given) {
    auto [rewritten, doubt] = sum_by_entries(given, cost);
    return with_doubt(std::move(rewritten), doubt, "the columns in each compressed row must rise");
  };

  run("expand sorts", expand_sorts, cost);
  run("narrow integers", narrow_integers, target);
  run("inline views", inline_views);
  if (run("algebra", algebra)) {
    run("narrow integers", narrow_integers, target);
    run("inline views", inline_views);
  }
  if (!options.strict) run("order compressed chains", order_compressed_chains, cost);
  if (run("sum by entries", by_entries)) {
    run("expand sorts", expand_sorts, cost);
    run("narrow integers", narrow_integers, target);
    run("inline views", inline_views);
  }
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
  if (!options.strict && run("regroup", regroup, cost)) {
    run("inline views", inline_views);
    run("narrow", narrow, cost);
  }
  if (!options.strict && run("wedges", keep_to_wedges, cost)) run("narrow integers", narrow_integers, target);
  if (run("mirror", mirror_products, cost)) run("mask unread", mask_unread);
  run("fuse", fuse, cost);
  return {std::move(current), std::move(checks), std::move(notes)};
}

symbolic::Plan plan_steps(Restructured restructured, std::span<const TensorLayout> inputs,
                          std::span<const TensorLayout> results, const CostModel& cost, const PassObserver& observer,
                          std::span<const int> donated) {
  const Target& target = cost.target();
  const Options& options = cost.options();
  auto& [current, checks, notes] = restructured;
  const auto run = runner_on(current, observer);
  std::vector<TensorLayout> outputs(results.begin(), results.end());
  outputs.resize(current.outputs.size(), TensorLayout(DType::u32, {}, {}, workspace_alignment));
  // If a doubt proves right, the inputs are needed again.
  if (std::ranges::any_of(checks, &ir::Check::is_doubt)) donated = {};

  if (run("expand scatters", expand_scatters, cost)) {
    run("narrow integers", narrow_integers, target);
    run("inline views", inline_views);
    run("fuse", fuse, cost);
  }
  RegionFinder finder(inputs, outputs, cost);
  if (!options.strict && run("cut unions", cut_unions, finder, cost)) {
    run("inline views", inline_views);
    run("narrow", narrow, cost);
    run("mask unread", mask_unread);
    if (run("regroup", regroup, cost)) run("inline views", inline_views);
    run("fuse", fuse, cost);
  }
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

symbolic::Plan compile_symbolic(const ir::Program& program, std::span<const TensorLayout> inputs,
                                std::span<const TensorLayout> results, const Target& target, const Options& options,
                                const PassObserver& observer, std::span<const int> donated) {
  const CostModel cost(target, options);
  return plan_steps(restructure(program, cost, observer), inputs, results, cost, observer, donated);
}

Plan compile(const ir::Program& program, std::span<const Descriptor> inputs, std::span<const Descriptor> results,
             const Target& target, const Options& options, const PassObserver& observer, std::span<const int> donated) {
  return instantiate_whole(
      compile_symbolic(program, layouts_of(inputs), layouts_of(results), target, options, observer, donated));
}

}  // namespace tensorc::compiler
