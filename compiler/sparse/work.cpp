// Support and demand at the level of blocks.

#include <algorithm>
#include <memory>
#include <ranges>
#include <utility>

#include "compiler/sparse/graph.hpp"
#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler::sparse {
namespace {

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

Relation cells_in(const ir::Pattern& pattern, const Vertex& vertex) {
  return cells_reading(ir::whole_load(vertex.definition), blocks_of(pattern), pattern.cuts(), vertex.mesh);
}

Relation demand_of(const Vertex& vertex) {
  if (vertex.pattern) return cells_in(*vertex.pattern, vertex);
  return vertex.is_dense || vertex.output >= 0 ? Relation::everything()
                                               : project(vertex.demand, vertex.demand.variables);
}

/// The blocks that hold the boxes, in sections that may be longer than theirs.
std::shared_ptr<const ir::Pattern> pattern_around_boxes(const Vertex& vertex) {
  Relation blocks = blocks_read(ir::whole_load(vertex.definition), vertex.boxes, vertex.mesh, vertex.own_cuts);
  return std::make_shared<const ir::Pattern>(vertex.own_cuts, std::move(blocks.sections), blocks.count);
}

/// The elements of a tensor that lie in any of these cells.
double elements_in(const Relation& cells, const Vertex& vertex) {
  std::vector<int> listed;
  double others = 1;
  for (int axis = 0; axis < vertex.definition.rank(); ++axis) {
    if (cells.column_of(axis) >= 0) {
      listed.push_back(axis);
    } else {
      others *= estimate(vertex.definition.shape()[axis]);
    }
  }
  const Relation boxes = project(cells, listed);
  double elements = 0;
  for (std::int64_t n = 0; n < boxes.count; ++n)
    elements += static_cast<double>(volume_of(box_of(boxes, n, vertex.mesh)));
  return elements * others;
}

/// Listing the pieces of a tensor that no memory holds would take minutes, before allocating it failed.
void check_size(const Vertex& vertex, const Relation& cells) {
  constexpr double tebibyte = 0x1p40;
  const ir::Definition& tensor = vertex.definition;
  const double most_elements = tebibyte / size_of(tensor.dtype());
  if (estimate(ir::element_count(tensor.shape())) <= most_elements) return;
  if (const double elements = elements_in(cells, vertex); elements > most_elements) {
    fail(
        "the blocks of '{}' that can be non-zero take {:.1f} TiB, and the limit is 1; an op that does not keep 0, such "
        "as exp or adding a number, fills all blocks",
        tensor.name(), elements * size_of(tensor.dtype()) / tebibyte);
  }
}

void find_cells(Vertex& vertex, Graph& graph) {
  vertex.demand = demand_of(vertex);
  std::vector<Relation> parts;
  for (const Clause& clause : vertex.clauses) parts.push_back(cells_where(clause, vertex.demand, vertex, graph));
  for (const Relation& part : parts) check_size(vertex, part);
  vertex.cells = union_of(std::move(parts), variables_from(0, static_cast<int>(vertex.mesh.size())), vertex.mesh);

  const std::vector<int> axes = variables_from(0, vertex.definition.rank());
  // Every block of an output is written, if only with zeros. Those of a given pattern are its demand.
  vertex.boxes = vertex.pattern ? union_of({vertex.demand}, axes, vertex.mesh) : project(vertex.cells, axes);
  if (vertex.output >= 0 && !vertex.is_dense && !vertex.pattern) {
    vertex.pattern = pattern_around_boxes(vertex);
    vertex.boxes = union_of({cells_in(*vertex.pattern, vertex)}, axes, vertex.mesh);
  }
  if (has_few_gaps(vertex)) vertex.boxes = union_of({Relation::everything()}, axes, vertex.mesh);
}

}  // namespace

void find_work(Graph& graph) {
  for (Vertex& vertex : graph.vertices) {
    vertex.demand = {variables_from(0, vertex.definition.rank())};
    if (!vertex.is_sparse || vertex.readers == 0) continue;
    vertex.support = vertex.is_input() ? blocks_of(*vertex.pattern) : support_of(vertex, graph);
  }
  for (Vertex& vertex : std::views::reverse(graph.vertices)) {
    if (!vertex.in_blocks || vertex.is_input()) continue;
    find_cells(vertex, graph);
    for (const ir::Scalar& read : vertex.reads) {
      Vertex& source = graph.source_of(read);
      if (source.is_input() || source.is_dense) continue;
      append(source.demand, blocks_read(read, vertex.cells, vertex.mesh, source.mesh));
    }
  }
}

}  // namespace tensorc::compiler::sparse
