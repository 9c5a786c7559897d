#include "compiler/fuse/unions.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/demand.hpp"
#include "compiler/analyze/unions.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/rewrite/parts.hpp"
#include "compiler/rewrite/widen.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Scalar;

/// The model leaves out what the tests of a union cost, so parts win a tie.
constexpr double most_time = 1.05;

struct Cut {
  Union terms;
  VariableSet variables;  ///< Those that the union ties together.
  bool is_flat;
};

std::optional<Cut> cut_that_pays(const Definition& reduction, const Scalar& demand, const CostModel& cost) {
  std::optional<Union> terms = thin_terms_of(reduction, demand);
  if (!terms) return std::nullopt;
  const Parts parts = parts_over(reduction, *terms);
  if (parts.seconds(cost) > most_time * seconds_for(reduction, cost)) return std::nullopt;
  VariableSet variables = 0;
  for (const Scalar& conjunct : conjuncts_of(conjoin(split_term(reduction).condition, demand)))
    variables |= may_be_union(conjunct) ? conjunct.variables() : 0;
  return Cut{std::move(*terms), variables, parts.are_flat};
}

/// Whether the union of a region's member lies over a matrix that is never stored.
bool is_tile_set(const Cut& cut, const Definition& member, const Region& region) {
  const auto covers = [&](const Scalar& node) {
    return node.op() == ir::Op::load && std::ranges::count(region.spared, node.tensor()) > 0 &&
           (cut.variables & ~node.variables()) == 0;
  };
  return covers(ir::whole_load(member)) || std::ranges::any_of(ir::nodes_of(member.body()), covers);
}

/// A region of one reduction has no matrix between two to spare. And tiles waste most of their work on rows and
/// diagonals, but only if all reductions are cut is no matrix left.
bool is_better_cut(const Region& region, const ir::NodeMap<Definition, Cut>& cuts) {
  std::vector<Definition> reductions = region.members;
  std::erase_if(reductions, [](const Definition& member) { return member.kind() == Definition::Kind::map; });
  return reductions.size() == 1 || std::ranges::all_of(reductions, [&](const Definition& reduction) {
           return cuts.contains(reduction) && cuts.at(reduction).is_flat;
         });
}

}  // namespace

ir::Program cut_unions(const ir::Program& program, RegionFinder& finder, const CostModel& cost) {
  const ir::NodeMap<Definition, Scalar> demands = thin_demands_of(program);
  ir::NodeMap<Definition, Cut> cuts;
  for (const Definition& tensor : ir::definitions_of(program.outputs)) {
    const Scalar demand = demands.contains(tensor) ? demands.at(tensor) : truth(true);
    if (std::optional<Cut> cut = cut_that_pays(tensor, demand, cost)) cuts.emplace(tensor, std::move(*cut));
  }
  if (cuts.empty()) return program;

  for (const Region& region : finder.regions_of(program)) {
    if (is_better_cut(region, cuts)) continue;
    for (const Definition& member : region.members) {
      if (cuts.contains(member) && is_tile_set(cuts.at(member), member, region)) cuts.erase(member);
    }
  }

  Precisions precisions;
  const ir::Program cut = ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    if (!cuts.contains(original)) return current;
    const Parts parts = parts_over(current, cuts.at(original).terms);
    precisions.emplace(parts.whole, parts.precision);
    for (const Definition& part : parts.reductions) precisions.emplace(part, parts.precision);
    return parts.whole;
  });
  return widen(cut, precisions, cost.target());
}

}  // namespace tensorc::compiler
