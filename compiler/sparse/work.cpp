// Support and demand at the level of blocks.

#include <algorithm>
#include <utility>

#include "compiler/sparse/graph.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler::sparse {
namespace {

Relation blocks_of(const ir::Pattern& pattern) {
  return {variables_from(0, pattern.rank()), pattern.coordinates(), pattern.count()};
}

/// The cells where a clause holds, among those `wanted`. Variables that it does not mention are left out.
Relation cells_where(const Clause& clause, Relation wanted, const Vertex& vertex, Graph& graph) {
  std::vector<Relation> parts;
  for (const ir::Scalar& load : clause.loads) {
    const Vertex& source = graph.source_of(load);
    parts.push_back(cells_reading(load, source.support.value(), source.mesh, vertex.mesh));
  }
  parts.push_back(std::move(wanted));
  std::vector<int> masked;
  for (const ir::Index& constraint : clause.constraints) {
    for (const ir::Index::Term& term : constraint.terms()) masked.push_back(term.atom->id);
  }
  return expand(intersection(std::move(parts)), masked, clause.constraints, vertex.mesh);
}

Relation union_of(std::vector<Relation> parts, const std::vector<int>& variables, const Mesh& mesh) {
  Relation all{variables};
  for (Relation& part : parts) append(all, expand(std::move(part), variables, {}, mesh));
  return project(all, variables);
}

Relation support_of(const Vertex& vertex, Graph& graph) {
  std::vector<Relation> parts;
  for (const Clause& clause : vertex.clauses)
    parts.push_back(cells_where(clause, Relation::everything(), vertex, graph));
  std::vector<int> axes = variables_from(0, vertex.definition.rank());
  std::erase_if(axes, [&](int axis) {
    return std::ranges::all_of(parts, [&](const Relation& part) { return part.column_of(axis) < 0; });
  });
  return union_of(std::move(parts), axes, vertex.mesh);
}

/// A dense reduction with few gaps writes its own zeros, which saves clearing all of it first.
bool has_few_gaps(const Vertex& vertex) {
  double all = 1;
  for (const int axis : vertex.boxes.variables) all *= static_cast<double>(vertex.mesh[axis].size() - 1);
  return vertex.is_dense && !vertex.definition.reduced().empty() && all <= 4 * static_cast<double>(vertex.boxes.count);
}

void find_cells(Vertex& vertex, const ir::Pattern* given, Graph& graph) {
  if (given != nullptr) {
    const ir::Scalar itself = ir::whole_load(vertex.definition);
    vertex.demand = cells_reading(itself, blocks_of(*given), given->cuts(), vertex.mesh);
  } else if (vertex.is_dense || vertex.output >= 0) {
    vertex.demand = Relation::everything();
  } else {
    vertex.demand = project(vertex.demand, vertex.demand.variables);
  }
  std::vector<Relation> parts;
  for (const Clause& clause : vertex.clauses) parts.push_back(cells_where(clause, vertex.demand, vertex, graph));
  vertex.cells = union_of(std::move(parts), variables_from(0, static_cast<int>(vertex.mesh.size())), vertex.mesh);
  // Every block that the caller gives is written, if only with zeros.
  const std::vector<int> axes = variables_from(0, vertex.definition.rank());
  vertex.boxes = union_of({given != nullptr ? vertex.demand : vertex.cells}, axes, vertex.mesh);
  if (has_few_gaps(vertex)) vertex.boxes = union_of({Relation::everything()}, axes, vertex.mesh);
}

}  // namespace

void find_work(Graph& graph, std::span<const Format> inputs, std::span<const Format> outputs) {
  for (Vertex& vertex : graph.vertices) {
    vertex.demand = {variables_from(0, vertex.definition.rank())};
    if (!vertex.is_sparse || vertex.readers == 0) continue;
    vertex.support =
        vertex.is_input() ? blocks_of(*inputs[vertex.definition.position()].pattern) : support_of(vertex, graph);
  }
  for (std::size_t n = graph.vertices.size(); n-- > 0;) {
    Vertex& vertex = graph.vertices[n];
    if (!vertex.in_blocks || vertex.is_input()) continue;
    find_cells(vertex, vertex.output < 0 ? nullptr : outputs[vertex.output].pattern.get(), graph);
    for (const ir::Scalar& read : vertex.reads) {
      Vertex& source = graph.source_of(read);
      if (source.is_input() || source.is_dense) continue;
      append(source.demand, blocks_read(read, vertex.cells, vertex.mesh, source.mesh));
    }
  }
}

}  // namespace tensorc::compiler::sparse
