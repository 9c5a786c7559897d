#pragma once

#include <cstddef>
#include <vector>

namespace tensorc::compiler {

/// A directed graph with capacities, and its least cut between a source and a sink, by Dinic's algorithm.
class FlowNetwork {
 public:
  using Vertex = std::size_t;
  static constexpr Vertex source = 0;
  static constexpr Vertex sink = 1;

  Vertex add_vertex();
  /// A capacity may be infinite, as long as some cut is finite.
  void add_edge(Vertex from, Vertex to, double capacity);

  /// For each vertex, whether it is on the sink's side. Of several least cuts, this is the nearest to the sink.
  std::vector<bool> sink_side();

 private:
  /// Edge n and edge n ^ 1 are each other's reverse.
  struct Edge {
    Vertex to;
    double room;
  };

  /// The least number of edges with room from each vertex to the sink, or -1.
  std::vector<int> distances_to_sink() const;
  void saturate_shortest_paths(const std::vector<int>& distances);

  std::vector<Edge> edges_;
  std::vector<std::vector<std::size_t>> leaving_{2};
};

}  // namespace tensorc::compiler
