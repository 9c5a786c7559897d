#include "compiler/saving/min_cut.hpp"

#include <algorithm>
#include <limits>

namespace tensorc::compiler {

FlowNetwork::Vertex FlowNetwork::add_vertex() {
  leaving_.emplace_back();
  return leaving_.size() - 1;
}

void FlowNetwork::add_edge(Vertex from, Vertex to, double capacity) {
  leaving_[from].push_back(edges_.size());
  leaving_[to].push_back(edges_.size() + 1);
  edges_.insert(edges_.end(), {{to, capacity}, {from, 0}});
}

std::vector<int> FlowNetwork::distances_to_sink() const {
  std::vector<int> distances(leaving_.size(), -1);
  distances[sink] = 0;
  std::vector<Vertex> found{sink};
  for (std::size_t n = 0; n < found.size(); ++n) {
    for (const std::size_t edge : leaving_[found[n]]) {
      const Vertex neighbour = edges_[edge].to;
      if (distances[neighbour] >= 0 || edges_[edge ^ 1U].room <= 0) continue;
      distances[neighbour] = distances[found[n]] + 1;
      found.push_back(neighbour);
    }
  }
  return distances;
}

void FlowNetwork::saturate_shortest_paths(const std::vector<int>& distances) {
  std::vector<std::size_t> tried(leaving_.size());
  std::vector<std::size_t> path;
  const auto end_of_path = [&] { return path.empty() ? source : edges_[path.back()].to; };
  while (tried[source] < leaving_[source].size()) {
    const Vertex here = end_of_path();
    if (here == sink) {
      double flow = std::numeric_limits<double>::infinity();
      for (const std::size_t edge : path) flow = std::min(flow, edges_[edge].room);
      for (const std::size_t edge : path) {
        edges_[edge].room -= flow;
        edges_[edge ^ 1U].room += flow;
      }
      path.clear();
    } else if (tried[here] == leaving_[here].size()) {
      path.pop_back();
      ++tried[end_of_path()];
    } else if (const std::size_t edge = leaving_[here][tried[here]];
               edges_[edge].room > 0 && distances[edges_[edge].to] == distances[here] - 1) {
      path.push_back(edge);
    } else {
      ++tried[here];
    }
  }
}

std::vector<bool> FlowNetwork::sink_side() {
  std::vector<int> distances = distances_to_sink();
  for (; distances[source] >= 0; distances = distances_to_sink()) saturate_shortest_paths(distances);
  std::vector<bool> side;
  for (const int distance : distances) side.push_back(distance >= 0);
  return side;
}

}  // namespace tensorc::compiler
