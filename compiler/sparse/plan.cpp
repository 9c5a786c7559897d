#include "compiler/sparse/plan.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/cost/occupancy.hpp"
#include "compiler/rewrite/arguments.hpp"
#include "compiler/sparse/formula.hpp"
#include "compiler/sparse/masks.hpp"
#include "compiler/sparse/phases.hpp"
#include "compiler/stages.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Definition;

BlockPlan plan_with(Blocks extent, ir::Program program, std::span<const Format> inputs, std::span<const Format> outputs,
                    const Target& target, const Options& options) {
  const auto is_dense = [](const Format& format) { return format.kind == Format::Kind::dense; };
  const std::vector<TiledMask> masks = extent == Blocks::wherever_possible && std::ranges::all_of(outputs, is_dense)
                                           ? read_masks_by_tiles(program, inputs)
                                           : std::vector<TiledMask>();
  Occupancy occupancy;
  for (const Definition& input : program.inputs | std::views::take(inputs.size())) {
    if (const auto& pattern = inputs[input.position()].pattern) occupancy.add_input(input, Density::of(*pattern));
  }
  const CostModel cost(target, options, extent == Blocks::wherever_possible ? &occupancy : nullptr);
  Restructured restructured = restructure(program, cost);
  ir::Program& planned = restructured.program;
  planned = limit_reads(planned, Boxes::most_sources(target));

  std::vector<Format> all_inputs(inputs.begin(), inputs.end());
  for (const Definition& added : planned.inputs | std::views::drop(inputs.size()))
    all_inputs.push_back(dense_format(added));
  std::vector<Format> all_outputs(outputs.begin(), outputs.end());
  for (const Definition& fault : planned.outputs | std::views::drop(outputs.size()))
    all_outputs.push_back(dense_format(fault));
  Graph graph = graph_of(planned, all_inputs, all_outputs, options.strict, extent);
  find_work(graph);
  Draft draft(target, options);
  add_phases(draft, planned, graph, inputs, masks, outputs, restructured.checks);
  return std::move(draft.plan());
}

double flops_in(const BlockPlan& plan) {
  double flops = 0;
  for (const Phase& phase : plan.phases) {
    for (const Step& step : phase.plan.steps) flops += step.flops;
  }
  return flops;
}

/// The elements that block-sparse tensors store, and those that they would as dense ones.
std::pair<double, double> elements_of(std::span<const Format> inputs, std::span<const Format> outputs) {
  std::pair<double, double> elements;
  for (const std::span<const Format> formats : {inputs, outputs}) {
    for (const Format& format : formats) {
      if (!format.pattern) continue;
      elements.first += static_cast<double>(format.pattern->size());
      elements.second += static_cast<double>(format.descriptor.size());
    }
  }
  return elements;
}

}  // namespace

// Whole blocks follow a mask less closely than dense code does. So nearly full ones may do less work as dense tensors.
BlockPlan plan_blocks(const ir::Program& program, std::span<const Format> inputs, std::span<const Format> outputs,
                      const Target& target, const Options& options) {
  constexpr double most_growth = 8;
  constexpr double negligible_elements = 1 << 16;
  constexpr double rounding = 1e-9;
  const ir::Program guarded = keep_nans(program, inputs);
  BlockPlan in_blocks = plan_with(Blocks::wherever_possible, guarded, inputs, outputs, target, options);
  const auto [stored, whole] = elements_of(inputs, in_blocks.outputs);
  const double flops = flops_in(in_blocks);
  if (flops == 0 || whole > std::max(most_growth * stored, negligible_elements)) return in_blocks;
  const Blocks extent =
      !options.strict && has_selections(guarded, inputs) ? Blocks::where_they_select : Blocks::nowhere;
  BlockPlan dense = plan_with(extent, guarded, inputs, in_blocks.outputs, target, options);
  return flops_in(dense) < flops * (1 - rounding) ? std::move(dense) : std::move(in_blocks);
}

}  // namespace tensorc::compiler::sparse
