#include "compiler/analyze/implied.hpp"

#include <utility>
#include <vector>

#include "compiler/analyze/conditions.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Scalar;

/// Each variable that is eliminated multiplies the inequalities, so past this many only its range is used.
constexpr std::size_t most_inequalities = 64;

/// What follows from `index >= 0` when one of its variables gives way to each bound that the zone has for it.
void eliminate(const Index& index, int variable, VariableSet kept, const ir::Zone& zone, std::vector<Index>& found) {
  if (!index.is_linear_in(variable)) return;
  const auto extreme = [&](ir::Interval range) { return index.coefficient(variable) > 0 ? range.hi : range.lo; };
  found.push_back(index.substitute(variable, extreme(zone.range(variable))));
  for (const int other : members_of(kept)) {
    const ir::Interval loose{zone.range(variable).lo - zone.range(other).hi,
                             zone.range(variable).hi - zone.range(other).lo};
    const Size gap = extreme(zone.difference(variable, other));
    if (gap != extreme(loose) && found.size() < most_inequalities)
      found.push_back(index.substitute(variable, Index::axis(other, zone.extents()[other]) + gap));
  }
}

}  // namespace

Scalar implied_beyond_zone(VariableSet variables, std::span<const Scalar> conditions, const ir::Zone& zone) {
  Scalar implied = truth(true);
  for (const Scalar& condition : conditions) {
    const VariableSet foreign = condition.variables() & ~variables;
    if (foreign == 0 || condition.op() != ir::Op::inequality || zone.empty()) continue;
    if (surely(zone.bounds(condition.index()).lo >= 0)) continue;
    std::vector<Index> inequalities{condition.index()};
    for (const int variable : members_of(foreign)) {
      for (const Index& index : std::exchange(inequalities, {}))
        eliminate(index, variable, variables, zone, inequalities);
    }
    std::erase_if(inequalities, [&](const Index& index) { return surely(zone.bounds(index).lo >= 0); });
    implied = conjoin(implied, all_hold(inequalities));
  }
  return implied;
}

Scalar implied_of(VariableSet variables, std::span<const Scalar> conditions, const ir::Zone& zone) {
  const std::vector<int> members = members_of(variables);
  Scalar implied = lies_in(projection(zone, members), ChosenAxes(members, zone.extents()).subscripts);
  for (const Scalar& condition : conditions) {
    if ((condition.variables() & ~variables) == 0) implied = conjoin(implied, condition);
  }
  return conjoin(implied, implied_beyond_zone(variables, conditions, zone));
}

}  // namespace tensorc::compiler
