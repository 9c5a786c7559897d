#include "ir/tile/batched/kernel.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/tensor/walk.hpp"

namespace tensorc::ir::tile::batched {
namespace {

/// A tile stands in a value as an input that no program has.
constexpr int first_whole_tile = 1 << 29;

void add_if_in_memory(std::vector<Definition>& tensors, const Definition& tensor) {
  if (!is_tile(tensor) && std::ranges::count(tensors, tensor) == 0) tensors.push_back(tensor);
}

/// The part of `statements` that counts, if the `live` tiles are read after them. It adds those that the part reads.
Statements live_part(const Statements& statements, NodeSet<Tile>& live) {
  Statements kept;
  for (const Statement& statement : std::views::reverse(statements)) {
    if (const auto* loop = std::get_if<Loop>(&statement)) {
      Statements body;
      for (std::size_t known = live.size() + 1; std::exchange(known, live.size()) != live.size();) {
        body = live_part(loop->body, live);
        if (loop->condition && !body.empty()) live.insert(loop->condition->tensor());
      }
      if (!body.empty()) kept.emplace_back(Loop{loop->range, std::move(body), loop->condition});
      continue;
    }
    Map map = std::get<Map>(statement);
    std::erase_if(map.assignments, [&](const Assignment& assignment) {
      return is_tile(assignment.place.tensor()) && !live.contains(assignment.place.tensor());
    });
    if (map.assignments.empty()) continue;
    for (const Scalar& read : reads_of(map)) live.insert(read.tensor());
    kept.emplace_back(std::move(map));
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace

Tile make_tile(std::string name, int number, DType dtype, Sizes shape) {
  return Definition::input(std::move(name), first_whole_tile + number, dtype, std::move(shape));
}

bool is_tile(const Definition& tensor) {
  return tensor.kind() == Definition::Kind::input && tensor.position() >= first_whole_tile;
}

void for_each_map(std::span<const Statement> statements, const std::function<void(const Map&, bool)>& visit) {
  for (const Statement& statement : statements) {
    if (const auto* loop = std::get_if<Loop>(&statement)) {
      for_each_map(loop->body, [&](const Map& map, bool /*is_in_loop*/) { visit(map, true); });
    } else {
      visit(std::get<Map>(statement), false);
    }
  }
}

std::vector<Scalar> values_of(const Map& map) {
  std::vector<Scalar> values;
  if (map.choice) values.push_back(map.choice->value);
  for (const Fold& fold : map.folds) values.push_back(fold.term);
  for (const Assignment& assignment : map.assignments) values.push_back(assignment.value);
  return values;
}

std::vector<Scalar> reads_of(const Map& map) {
  std::vector<Scalar> reads = nodes_of(tuple(values_of(map)));
  std::erase_if(reads, [&](const Scalar& node) {
    const auto gives_it = [&](const Fold& fold) { return fold.total == node || fold.position == node; };
    return !is_read(node) || std::ranges::any_of(map.folds, gives_it);
  });
  return reads;
}

bool touches_memory(const Map& map) {
  const auto is_in_memory = [](const Scalar& place) { return !is_tile(place.tensor()); };
  return std::ranges::any_of(map.assignments, is_in_memory, &Assignment::place) ||
         std::ranges::any_of(reads_of(map), is_in_memory);
}

std::vector<Definition> operands_of(const Kernel& kernel) {
  std::vector<Definition> tensors;
  for_each_map(kernel.body, [&](const Map& map, bool /*is_in_loop*/) {
    for (const Scalar& read : reads_of(map)) add_if_in_memory(tensors, read.tensor());
  });
  return tensors;
}

std::vector<Definition> results_of(const Kernel& kernel) {
  std::vector<Definition> tensors;
  for_each_map(kernel.body, [&](const Map& map, bool /*is_in_loop*/) {
    for (const Assignment& assignment : map.assignments) add_if_in_memory(tensors, assignment.place.tensor());
  });
  return tensors;
}

Kernel without_dead_code(Kernel kernel) {
  NodeSet<Tile> live;
  kernel.body = live_part(kernel.body, live);
  return kernel;
}

}  // namespace tensorc::ir::tile::batched
