#include "compiler/analyze/demand.hpp"

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/gathers.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/analyze/unions.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {

using ir::Definition;
using ir::Scalar;
using ir::Zone;

namespace {

bool is_computed_whole(const Definition& definition) {
  return definition.kind() == Definition::Kind::scan || definition.is_call() || definition.is_scatter();
}

}  // namespace

ir::NodeMap<Definition, Zone> demands_of(const ir::Program& program) {
  const std::vector<Definition> definitions = ir::definitions_of(program.outputs);
  ir::NodeMap<Definition, Zone> demands;
  for (const Definition& output : program.outputs) demands.emplace(output, Zone(output.shape()));
  for (const Definition& definition : definitions) demands.emplace(definition, Zone::nothing(definition.shape()));

  for (auto reader = definitions.rbegin(); reader != definitions.rend(); ++reader) {
    if (reader->kind() == Definition::Kind::input) continue;
    const ir::Facts known(domain_over(*reader, demands.at(*reader)));
    ir::for_each_read(reader->body(), known, [&](const Scalar& read, const ir::Facts& facts) {
      Zone& demand = demands.at(read.tensor());
      demand = hull(demand, reach_of(read, facts.zone()));
    });
  }
  return demands;
}

ir::NodeMap<Definition, Scalar> thin_demands_of(const ir::Program& program) {
  const std::vector<Definition> definitions = ir::definitions_of(program.outputs);
  ir::NodeMap<Definition, Scalar> demands;
  for (const Definition& output : program.outputs) demands.emplace(output, truth(true));
  for (const Definition& definition : definitions)
    demands.emplace(definition, truth(definition.kind() == Definition::Kind::input || is_computed_whole(definition)));

  ir::NodeMap<Definition, Scalar> thin;
  for (auto reader = definitions.rbegin(); reader != definitions.rend(); ++reader) {
    if (reader->kind() == Definition::Kind::input) continue;
    Scalar wanted = demands.at(*reader);
    if (may_be_union(wanted)) {
      const Zone around = zone_of(wanted, reader->shape());
      if (thin_union(wanted, around)) {
        thin.emplace(*reader, wanted);
      } else {
        wanted = lies_in(around, ir::axes_of(reader->shape()));
      }
    }
    const ir::NodeMap<Scalar, Scalar> guards = guards_of_reads(reader->body());
    for (const Scalar& read : ir::nodes_of(reader->body())) {
      if (!ir::is_read(read) || is_true(demands.at(read.tensor()))) continue;
      Scalar& demand = demands.at(read.tensor());
      demand = read.op() == ir::Op::gather
                   ? truth(true)
                   : disjoin(demand, image_of(conjoin(wanted, guards.at(read)), reader->domain(), read.subscripts(),
                                              read.tensor().shape()));
    }
  }
  return thin;
}

Zone domain_over(const Definition& definition, const Zone& zone) {
  Zone domain(definition.domain());
  if (zone.empty()) return Zone::nothing(definition.domain());
  if (is_computed_whole(definition)) return domain;
  for (const ir::Index& constraint : zone.constraints()) domain.constrain(constraint);
  return domain;
}

ir::Program mask_unread(const ir::Program& program) {
  const ir::NodeMap<Definition, Zone> demands = demands_of(program);
  return ir::rewrite(program, [&](const Definition& original, const Definition& current) {
    const Zone& demand = demands.at(original);
    if (current.kind() != Definition::Kind::reduce || current.combiner() != ir::Op::add || demand.is_whole())
      return current;
    return simplify(current.with_body(masked(lies_in(demand, ir::axes_of(current.shape())), current.body())));
  });
}

}  // namespace tensorc::compiler
