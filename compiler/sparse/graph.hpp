#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/sparse/cells.hpp"
#include "compiler/sparse/clauses.hpp"
#include "compiler/sparse/plan.hpp"

namespace tensorc::compiler::sparse {

/// A tensor of the program, or a copy of one into another format.
struct Vertex {
  ir::Definition definition;
  std::vector<ir::Scalar> reads{};
  std::vector<Clause> clauses{};

  bool is_copy = false;      ///< Nothing reads a copy by its definition.
  bool is_sparse = false;    ///< Whether it is zero outside some blocks.
  bool in_blocks = false;    ///< Whether it is given or computed block by block.
  bool is_dense = false;     ///< Whether it is needed as a dense tensor.
  bool is_followed = false;  ///< Whether its one reader reads each element at most once, and so lends it its cuts.
  int readers = 0;
  int output = -1;  ///< The output that it is written to.

  Mesh mesh{};
  std::optional<Relation> support{};  ///< The blocks that can be non-zero, found only if a reader asks.
  Relation demand{};                  ///< The blocks that are read.
  Relation cells{};                   ///< What is computed, over all variables in order, sorted.
  Relation boxes{};                   ///< What is written, over the axes, sorted.

  bool is_input() const { return definition.kind() == ir::Definition::Kind::input; }
};

/// A program's tensors, each after those that it reads.
struct Graph {
  std::vector<Vertex> vertices;
  ir::NodeMap<ir::Definition, std::size_t> places;

  Vertex& source_of(const ir::Scalar& read) { return vertices[places.at(read.tensor())]; }
  /// Whether a read goes by blocks, if its reader does.
  bool is_by_blocks(const ir::Scalar& read) const {
    return vertices[places.at(read.tensor())].in_blocks && keeps_boxes(read);
  }
};

/// Decides which definitions are computed in blocks, and cuts their variables. Those that keep zeros are, and so are
/// those that are read only where a block-sparse tensor has blocks. The decisions do not depend on any pattern.
Graph graph_of(const ir::Program& program, std::span<const Format> inputs, std::span<const Format> outputs,
               bool strict);

/// Finds the `cells` and `boxes` of what is computed in blocks: support goes forward, and demand backward.
void find_work(Graph& graph, std::span<const Format> inputs, std::span<const Format> outputs);

}  // namespace tensorc::compiler::sparse
