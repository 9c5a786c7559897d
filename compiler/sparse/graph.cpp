#include "compiler/sparse/graph.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/layout.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler::sparse {
namespace {

using ir::Definition;
using ir::Scalar;

Vertex& add_vertex(Graph& graph, const Definition& definition, bool strict) {
  Vertex vertex{definition};
  for (const std::int64_t extent : definition.is_scatter() ? definition.shape() : definition.domain())
    vertex.mesh.push_back(extent > 0 ? ir::Cuts{0, extent} : ir::Cuts{0});
  if (vertex.is_input()) return graph.vertices.emplace_back(std::move(vertex));

  for (const Scalar& node : ir::nodes_of(definition.body())) {
    if (!ir::is_read(node)) continue;
    vertex.reads.push_back(node);
    ++graph.source_of(node).readers;
  }
  const auto is_sparse = [&](const Scalar& read) { return graph.source_of(read).is_sparse && keeps_boxes(read); };
  vertex.clauses = clauses_of(definition.body(), is_sparse, strict);
  vertex.in_blocks = can_go_by_boxes(definition) && std::ranges::any_of(vertex.reads, is_sparse) &&
                     std::ranges::none_of(vertex.clauses, &Clause::always_holds);
  vertex.is_sparse = vertex.in_blocks && definition.rank() > 0;
  return graph.vertices.emplace_back(std::move(vertex));
}

Vertex& add_copy(Graph& graph, const Definition& tensor) {
  Vertex& copy = add_vertex(graph, Definition::map(tensor.name(), tensor.shape(), ir::whole_load(tensor)), false);
  copy.is_copy = copy.in_blocks = true;
  return copy;
}

/// The maps that multiply or divide an input's absent block by something that may be NaN, and those that lead to them.
ir::NodeSet<Definition> selections_in(Graph& graph) {
  ir::NodeSet<Definition> mapped;  // From block-sparse inputs, with no sum in between.
  const auto is_mapped = [&](const Scalar& read) { return mapped.contains(read.tensor()) && keeps_boxes(read); };
  const auto absorbs = [&](const Scalar& zeros, const Scalar& other) {
    return other != zeros && other.op() != ir::Op::constant && has_blocks(clauses_of(zeros, is_mapped, false));
  };
  const auto selects = [&](const Scalar& node) {
    if ((node.op() != ir::Op::mul && node.op() != ir::Op::div) || !ir::is_inexact(node.dtype())) return false;
    return absorbs(node.operand(0), node.operand(1)) ||
           (node.op() == ir::Op::mul && absorbs(node.operand(1), node.operand(0)));
  };
  ir::NodeSet<Definition> needed;
  for (const Vertex& vertex : graph.vertices) {
    const Definition& tensor = vertex.definition;
    if (!vertex.is_sparse || (!vertex.is_input() && tensor.kind() != Definition::Kind::map)) continue;
    if (vertex.is_input() ? vertex.pattern->size() == ir::element_count(tensor.shape())
                          : std::ranges::none_of(vertex.reads, is_mapped))
      continue;
    mapped.insert(tensor);
    if (!vertex.is_input() && std::ranges::any_of(ir::nodes_of(tensor.body()), selects)) needed.insert(tensor);
  }
  for (const Vertex& vertex : std::views::reverse(graph.vertices)) {
    for (const Scalar& read : vertex.reads) {
      if (needed.contains(vertex.definition) && graph.source_of(read).is_sparse) needed.insert(read.tensor());
    }
  }
  return needed;
}

Graph vertices_of(const ir::Program& program, std::span<const Format> inputs, bool strict) {
  Graph graph;
  for (const Definition& definition : ir::definitions_of(program.outputs)) {
    graph.places.emplace(definition, graph.vertices.size());
    Vertex& vertex = add_vertex(graph, definition, strict);
    if (!vertex.is_input() || !inputs[definition.position()].pattern) continue;
    vertex.is_sparse = vertex.in_blocks = true;
    vertex.pattern = inputs[definition.position()].pattern;
  }
  return graph;
}

/// A result is computed straight into its output where it can be, and is otherwise copied there.
void assign_outputs(Graph& graph, const ir::Program& program, std::span<const Format> outputs, bool follows_demand) {
  for (int n = 0; n < std::ssize(outputs); ++n) {
    const Definition& result = program.outputs[n];
    Vertex& own = graph.vertices[graph.places.at(result)];
    const bool is_dense = outputs[n].kind == Format::Kind::dense;
    const bool suits_blocks = own.readers == 0 && std::ranges::count(program.outputs, result) == 1 &&
                              (outputs[n].pattern && follows_demand ? can_go_by_boxes(result) : own.in_blocks);
    Vertex& writer = !own.is_input() && own.output < 0 && (is_dense || suits_blocks) ? own : add_copy(graph, result);
    writer.output = n;
    writer.is_dense = is_dense;
    writer.pattern = outputs[n].pattern;
    writer.in_blocks = writer.in_blocks || !is_dense;
  }
}

/// A tensor that is in blocks anyway keeps its own for several readers, rather than be cut finer.
bool can_follow_readers(const Vertex& vertex) {
  return vertex.readers > 0 && vertex.sparing_readers == vertex.readers && (vertex.readers == 1 || !vertex.is_sparse) &&
         vertex.output < 0 && can_go_by_boxes(vertex.definition);
}

void choose_storage(Graph& graph, bool follows_demand) {
  for (Vertex& vertex : std::views::reverse(graph.vertices)) {
    vertex.is_followed = follows_demand && can_follow_readers(vertex);
    vertex.in_blocks = vertex.in_blocks || vertex.is_followed;
    vertex.is_dense = vertex.is_dense || !vertex.in_blocks;
    const bool reads_all =
        std::ranges::any_of(vertex.clauses, &Clause::always_holds) && vertex.output >= 0 && !vertex.pattern;
    for (const Scalar& read : vertex.reads) {
      Vertex& source = graph.source_of(read);
      if (vertex.in_blocks && !reads_all && reads_sparingly(vertex.definition, vertex.clauses, read))
        ++source.sparing_readers;
      source.is_dense = source.is_dense || !vertex.in_blocks || !keeps_boxes(read);
    }
  }
}

/// A variable that a mask ties to another, as in a diagonal, takes that one's cuts if it has none.
void share_cuts(Vertex& vertex) {
  for (const Clause& clause : vertex.clauses) {
    for (const ir::Index& constraint : clause.constraints) {
      const std::vector<ir::Index::Term>& terms = constraint.terms();
      if (terms.size() != 2 || terms[0].coefficient * terms[1].coefficient != -1) continue;
      for (const auto& [to, from] : {std::pair(terms[0], terms[1]), std::pair(terms[1], terms[0])}) {
        ir::Cuts& cuts = vertex.mesh[to.atom->id];
        if (cuts.size() == 2) add_cuts(cuts, vertex.mesh[from.atom->id], -constraint.constant() * to.coefficient);
      }
    }
  }
}

/// Calls `visit` with the cuts of an axis, those of the variable that reads it, and the axis's index less the variable.
template <typename Visit>
void for_each_axis(Vertex& source, Vertex& reader, const Scalar& load, const Visit& visit) {
  for (int axis = 0; axis < source.definition.rank(); ++axis) {
    const ir::Index& subscript = load.subscripts()[axis];
    const int variable = shifted_variable(subscript);
    if (variable >= 0) visit(source.mesh[axis], reader.mesh[variable], subscript.constant());
  }
}

/// Dense tensors pass cuts on too, so that a result that is put in blocks has the sections of the inputs.
void cut_forward(Graph& graph) {
  for (Vertex& reader : graph.vertices) {
    if ((reader.definition.is_call() && !reader.definition.calls(ir::Routine::cholesky)) ||
        reader.definition.is_scatter())
      continue;
    for (const Scalar& read : reader.reads) {
      Vertex& source = graph.source_of(read);
      if (!keeps_boxes(read) || (reader.in_blocks && !reader.is_copy && !source.in_blocks)) continue;
      for_each_axis(source, reader, read,
                    [](ir::Cuts& axis, ir::Cuts& variable, std::int64_t shift) { add_cuts(variable, axis, -shift); });
    }
    share_cuts(reader);
  }
}

void cut_backward(Graph& graph) {
  for (Vertex& reader : std::views::reverse(graph.vertices)) {
    for (const Scalar& read : reader.reads) {
      Vertex& source = graph.source_of(read);
      if (!source.is_followed) continue;
      for_each_axis(source, reader, read,
                    [](ir::Cuts& axis, ir::Cuts& variable, std::int64_t shift) { add_cuts(axis, variable, shift); });
    }
  }
}

}  // namespace

bool has_selections(const ir::Program& program, std::span<const Format> inputs) {
  Graph graph = vertices_of(program, inputs, false);
  return !selections_in(graph).empty();
}

Graph graph_of(const ir::Program& program, std::span<const Format> inputs, std::span<const Format> outputs, bool strict,
               Blocks extent) {
  Graph graph = vertices_of(program, inputs, strict);
  const bool keeps_all = extent == Blocks::wherever_possible;
  const auto kept = extent == Blocks::where_they_select ? selections_in(graph) : ir::NodeSet<Definition>();
  for (Vertex& vertex : graph.vertices) {
    if (!keeps_all && !vertex.is_input() && !kept.contains(vertex.definition))
      vertex.in_blocks = vertex.is_sparse = false;
  }
  assign_outputs(graph, program, outputs, keeps_all);
  choose_storage(graph, keeps_all);
  for (const Definition& input : program.inputs) {
    const auto place = graph.places.find(input);
    if (place == graph.places.end()) continue;
    const Vertex& vertex = graph.vertices[place->second];
    if (vertex.in_blocks && vertex.is_dense) add_copy(graph, input).is_dense = true;
  }

  for (Vertex& vertex : graph.vertices) {
    if (vertex.pattern) std::ranges::copy(vertex.pattern->cuts(), vertex.mesh.begin());
  }
  cut_forward(graph);
  for (Vertex& vertex : graph.vertices)
    vertex.own_cuts.assign(vertex.mesh.begin(), vertex.mesh.begin() + vertex.definition.rank());
  cut_backward(graph);
  cut_forward(graph);
  return graph;
}

}  // namespace tensorc::compiler::sparse
