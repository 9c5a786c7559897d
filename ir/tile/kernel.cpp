#include "ir/tile/kernel.hpp"

#include <algorithm>

#include "ir/overloaded.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::ir::tile {
namespace {

/// A tile stands in a value as an input that no program has.
constexpr int first_tile_position = 1 << 30;

void add_once(std::vector<Definition>& tensors, const Definition& tensor) {
  if (std::ranges::find(tensors, tensor) == tensors.end()) tensors.push_back(tensor);
}

Size inner_extent(const Index& index) {
  Size extent = 1;
  for (const auto& [coefficient, atom] : index.terms()) {
    if (atom->kind != Index::Atom::Kind::variable) extent = std::max(extent, inner_extent(atom->dividend));
    if (atom->kind == Index::Atom::Kind::variable && atom->id == inner) extent = std::max(extent, atom->range.hi + 1);
  }
  return extent;
}

template <typename Kind>
std::vector<Kind> all_of_kind(const Statements& statements) {
  std::vector<Kind> found;
  for (const Statement& statement : statements) {
    if (const auto* one = std::get_if<Kind>(&statement)) found.push_back(*one);
  }
  return found;
}

}  // namespace

Tile make_tile(std::string name, int number, DType dtype, const Index& row, const std::optional<Index>& across) {
  std::vector<Index> subscripts{row};
  if (across) subscripts.push_back(*across);
  Sizes shape;
  for (const Index& subscript : subscripts) shape.push_back(subscript.bounds().size());
  return load(Definition::input(std::move(name), first_tile_position + number, dtype, shape), subscripts);
}

bool is_tile(const Scalar& node) {
  return node.op() == Op::load && node.tensor().kind() == Definition::Kind::input &&
         node.tensor().position() >= first_tile_position;
}

bool reads_tiles(const Scalar& value) { return std::ranges::any_of(nodes_of(value), is_tile); }

Size width_of(const Scalar& value) {
  Size width = 1;
  for (const Scalar& node : nodes_of(value)) {
    if (node.op() == Op::index || node.op() == Op::inequality) width = std::max(width, inner_extent(node.index()));
    if (node.op() != Op::load) continue;
    for (const Index& subscript : node.subscripts()) width = std::max(width, inner_extent(subscript));
  }
  return width;
}

const Scalar& target_of(const Statement& statement) {
  return std::visit(Overloaded{[](const Store& store) -> const Scalar& { return store.place; },
                               [](const RowSum& sum) -> const Scalar& { return sum.place; },
                               [](const auto& other) -> const Scalar& { return other.tile; }},
                    statement);
}

std::vector<Scalar> sources_of(const Statement& statement) {
  return std::visit(Overloaded{[](const Map& map) { return std::vector{map.value}; },
                               [](const Fold& fold) { return std::vector{fold.tile, fold.value}; },
                               [](const RowSum& sum) { return std::vector{sum.right, sum.left}; },
                               [](const Dot& dot) {
                                 std::vector sources{dot.left, dot.right};
                                 sources.insert(sources.end(), dot.pieces.begin(), dot.pieces.end());
                                 if (dot.terms) sources.insert(sources.end(), {dot.terms->begin, dot.terms->end});
                                 if (dot.sums_columns()) sources.push_back(dot.tile);
                                 if (dot.scale) sources.push_back(*dot.scale);
                                 return sources;
                               },
                               [](const Store& store) {
                                 std::vector sources = store.place.operands();
                                 if (store.condition) sources.push_back(*store.condition);
                                 sources.push_back(store.value);
                                 return sources;
                               }},
                    statement);
}

std::vector<Dot> dots_of(const Kernel& kernel) { return all_of_kind<Dot>(kernel.sweep); }
std::vector<RowSum> row_sums_of(const Kernel& kernel) { return all_of_kind<RowSum>(kernel.sweep); }

bool carries_values(const Kernel& kernel) {
  return kernel.sweeps_items() || std::ranges::any_of(kernel.sweep, [](const Statement& statement) {
           return !target_of(statement).uses(column);
         });
}

std::vector<Definition> operands_of(const Kernel& kernel) {
  std::vector<Definition> tensors;
  const auto add_reads = [&](const Scalar& value) {
    for (const Scalar& node : nodes_of(value)) {
      if (is_read(node) && !is_tile(node)) add_once(tensors, node.tensor());
    }
  };
  for (const Statements* stage : {&kernel.before, &kernel.sweep, &kernel.after}) {
    for (const Statement& statement : *stage) std::ranges::for_each(sources_of(statement), add_reads);
  }
  if (kernel.tiles.table) add_reads(*kernel.tiles.table);
  if (kernel.tiles.order) add_reads(*kernel.tiles.order);
  return tensors;
}

std::vector<Definition> results_of(const Kernel& kernel) {
  std::vector<Definition> tensors;
  for (const Statements* stage : {&kernel.sweep, &kernel.after}) {
    for (const Statement& statement : *stage) {
      if (!is_tile(target_of(statement))) add_once(tensors, target_of(statement).tensor());
    }
  }
  return tensors;
}

}  // namespace tensorc::ir::tile
