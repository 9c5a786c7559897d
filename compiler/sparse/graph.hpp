#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compiler/analyze/clauses.hpp"
#include "compiler/sparse/cells.hpp"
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
  bool is_followed = false;  ///< Whether it is computed only where its readers need it, and so takes their cuts.
  int readers = 0;
  int sparing_readers = 0;  ///< Those for which `reads_sparingly` holds.
  int output = -1;          ///< The output that it is written to.

  Mesh mesh{};
  Mesh own_cuts{};  ///< Those of its axes, before other readers of its operands add theirs.
  std::shared_ptr<const ir::Pattern> pattern{};  ///< Of a block-sparse input or output.
  std::optional<Relation> support{};             ///< The blocks that can be non-zero, found only if a reader asks.
  Relation demand{};                             ///< The blocks that are read.
  Relation cells{};                              ///< What is computed, over all variables in order, sorted.
  Relation boxes{};                              ///< What is written, over the axes, sorted.

  bool is_input() const { return definition.kind() == ir::Definition::Kind::input; }
};

/// A program's tensors, each after those that it reads.
struct Graph {
  std::vector<Vertex> vertices;
  ir::NodeMap<ir::Definition, std::size_t> places;

  Vertex& source_of(const ir::Scalar& read) { return vertices[places.at(read.tensor())]; }
};

/// Whether an absent block of an input selects anywhere, as in `S * X`, which a dense zero would not do.
bool has_selections(const ir::Program& program, std::span<const Format> inputs);

/// What stays in blocks.
enum class Blocks : std::uint8_t {
  wherever_possible,
  where_they_select,
  nowhere,
};

/// Decides which definitions are computed in blocks, and cuts their variables. Those that keep zeros are, and so are
/// those that are read only where a block-sparse tensor has blocks. The decisions do not depend on any pattern.
Graph graph_of(const ir::Program& program, std::span<const Format> inputs, std::span<const Format> outputs, bool strict,
               Blocks extent);

/// Finds the `cells` and `boxes` of what is computed in blocks, and the `pattern` of each output that is given none.
/// Support goes forward, and demand backward.
void find_work(Graph& graph);

}  // namespace tensorc::compiler::sparse
