#include "compiler/rewrite/narrow.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/intricacy.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/unions.hpp"
#include "compiler/analyze/variables.hpp"
#include "compiler/cost/route.hpp"
#include "compiler/rewrite/fuse.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;

constexpr std::size_t most_parts = 8;
/// Each round narrows one more layer of definitions. What lies deeper is still cut to the hull of its demand.
constexpr int most_rounds = 12;

/// An axis for each variable in a load's subscripts, in order of appearance.
ChosenAxes axes_read_by(const Scalar& load) {
  std::vector<int> variables;
  Sizes domain(ir::max_variables);
  for (const Index& subscript : load.subscripts()) {
    subscript.substitute([&](const Index::Atom& atom) {
      if (std::exchange(domain[atom.id], atom.range.size()) == 0) variables.push_back(atom.id);
      return Index();
    });
  }
  return {variables, domain};
}

/// A load that gives what `load` does, from a definition that has one axis for each of its variables.
Scalar through_part(const Scalar& load) {
  const Definition& whole = load.tensor();
  const auto [shape, subscripts, renaming] = axes_read_by(load);
  const Scalar renamed = ir::substitute(load, renaming);
  std::vector<Index> point = renamed.subscripts();
  std::ranges::copy(ir::axes_of(whole.reduced(), static_cast<int>(shape.size())), std::back_inserter(point));
  const bool is_map = whole.kind() == Definition::Kind::map;
  const Scalar body = term_where(within_bounds(renamed), ir::substitute(whole.body(), point), whole);
  const Definition part =
      is_map ? Definition::map(whole.name(), shape, body) : whole.with_domain(shape, whole.reduced(), body);
  return ir::load(simplify(part), subscripts);
}

bool is_worth_narrowing(const Definition& tensor, const std::vector<Scalar>& loads, const CostModel& cost) {
  const bool is_map = tensor.kind() == Definition::Kind::map;
  const bool has_parts = is_map || !tensor.reduced().empty();
  if (!has_parts || loads.size() > (is_map ? most_zones : most_parts)) return false;
  double points = 0;
  for (const Scalar& load : loads) {
    if (load.op() != Op::load || has_intricate_index(load)) return false;
    const Sizes part = axes_read_by(load).shape;
    if (part.size() + tensor.reduced().size() > max_rank) return false;
    points += points_in(part);
  }
  if (points >= estimate(ir::element_count(tensor.shape()))) return false;
  if (!library_route(tensor, cost)) return true;
  double seconds = 0;
  for (const Scalar& load : loads) seconds += seconds_for(through_part(load).tensor(), cost);
  return seconds <= seconds_for(tensor, cost);
}

/// The tensors to narrow in this round: those with thin reads, none of them from another such tensor.
ir::NodeSet<Definition> thinly_read(const ir::Program& program, const CostModel& cost) {
  const std::vector<Definition> definitions = ir::definitions_of(program.outputs);
  ir::NodeMap<Definition, std::vector<Scalar>> reads;
  ir::NodeSet<Definition> kept(program.outputs.begin(), program.outputs.end());
  ir::NodeSet<Definition> chosen;
  for (auto tensor = definitions.rbegin(); tensor != definitions.rend(); ++tensor) {
    if (tensor->kind() == Definition::Kind::input) continue;
    const bool narrows = !kept.contains(*tensor) && is_worth_narrowing(*tensor, reads[*tensor], cost);
    if (narrows) chosen.insert(*tensor);
    for (const Scalar& node : ir::nodes_of(tensor->body())) {
      if (!ir::is_read(node)) continue;
      if (narrows) kept.insert(node.tensor());
      if (std::ranges::count(reads[node.tensor()], node) == 0) reads[node.tensor()].push_back(node);
    }
  }
  return chosen;
}

}  // namespace

ir::Program narrow(const ir::Program& program, const CostModel& cost) {
  ir::Program narrowed = program;
  for (int round = 0; round < most_rounds; ++round) {
    const ir::NodeSet<Definition> chosen = thinly_read(narrowed, cost);
    if (chosen.empty()) break;
    ir::NodeSet<Definition> rebuilt;
    narrowed = inline_views(ir::rewrite(narrowed, [&](const Definition& original, const Definition& current) {
      const Definition reader = current.with_body(ir::rewrite(current.body(), [&](const Scalar& node) {
        return node.op() == Op::load && rebuilt.contains(node.tensor()) ? through_part(node) : node;
      }));
      if (chosen.contains(original)) rebuilt.insert(reader);
      return reader;
    }));
  }
  return narrowed;
}

}  // namespace tensorc::compiler
