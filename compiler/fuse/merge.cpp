#include "compiler/fuse/merge.hpp"

#include <algorithm>
#include <utility>

#include "compiler/analyze/separate.hpp"
#include "compiler/analyze/simplify.hpp"
#include "compiler/fuse/expand.hpp"
#include "compiler/fuse/match.hpp"
#include "ir/overloaded.hpp"
#include "ir/tensor/walk.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
namespace tile = ir::tile;

class PartMerger {
 public:
  PartMerger(tile::Kernel& kernel, const MergeRules& rules, int& next_position)
      : kernel_(kernel), rules_(rules), next_position_(next_position) {}

  MergedValues run() && {
    MergedValues values;
    ir::NodeMap<tile::Tile, Scalar> maps;
    for (const tile::Statement& statement : std::exchange(kernel_.after, {})) {
      const Scalar& target = target_of(statement);
      const Scalar value = ir::rewrite(sources_of(statement).back(),
                                       [&](const Scalar& node) { return maps.contains(node) ? maps.at(node) : node; });
      if (tile::is_tile(target)) {
        maps.insert_or_assign(target, value);
      } else {
        values.emplace(target.tensor(), over_axes(target, value));
      }
    }
    return values;
  }

 private:
  // Each merge has the very shape of the result, even where it is the same along a row, so that one kernel does all.
  Scalar over_axes(const Scalar& place, const Scalar& value) {
    shape_ = place.tensor().shape();
    point_ = point_of_result(place, kernel_.extents, kernel_.summed_items).value();
    ir::NodeMap<Definition, tile::Tile> tiles;
    for (const Scalar& node : ir::nodes_of(value)) {
      if (tile::is_tile(node)) tiles.emplace(node.tensor(), node);
    }
    const Scalar whole = ir::rewrite(ir::substitute(value, point_), [&](const Scalar& node) {
      return tile::is_tile(node) ? merged(tiles.at(node.tensor())) : node;
    });
    return simplify(whole, ir::Facts(ir::Zone(shape_)));
  }

  Scalar merged(const tile::Tile& carried) {
    const auto reduced = [&](Op combiner, const Scalar& term) {
      return Definition::reduce("merged", shape_, combiner, {kernel_.parts}, term);
    };
    return ir::whole_load(std::visit(
        Overloaded{[&](Op combiner) { return reduced(combiner, in_part(carried)); },
                   [&](const RelativeSum& sum) {
                     const Scalar correction = decayed(in_part(sum.mark), base_for(merged(sum.mark)), sum.rate);
                     return reduced(Op::add, ir::binary(Op::mul, in_part(carried), correction));
                   },
                   [&](const TupleComponent& tuple) {
                     std::vector<Scalar> terms;
                     for (const tile::Tile& component : tuple.tiles) terms.push_back(in_part(component));
                     const auto own = static_cast<int>(std::ranges::find(tuple.tiles, carried) - tuple.tiles.begin());
                     return Definition::fold("merged", shape_, tuple.combiner, {kernel_.parts}, ir::tuple(terms))
                         .with_component(own);
                   }},
        rules_.at(carried)));
  }

  /// What a part has stored of a tile, where the part is the variable after the result's axes.
  Scalar in_part(const tile::Tile& carried) {
    if (!places_.contains(carried)) {
      const tile::Extents& extents = kernel_.extents;
      const Index across = carried.subscripts().size() > 1 ? carried.subscripts().back() : Index();
      const Sizes shape{kernel_.parts, extents.batch / kernel_.summed_items, extents.rows, across.bounds().size()};
      const Definition parts =
          Definition::input(carried.tensor().name() + "_parts", next_position_++, carried.dtype(), shape);
      const Scalar place = ir::load(parts, {Index::axis(tile::part, kernel_.parts),
                                            floor_div(extents.item(), kernel_.summed_items), extents.row(), across});
      places_.emplace(carried, place);
      kernel_.after.emplace_back(tile::Store{place, carried});
    }
    std::vector<Index> point = point_;
    point.push_back(Index::axis(static_cast<int>(shape_.size()), kernel_.parts));
    return ir::substitute(places_.at(carried), point);
  }

  tile::Kernel& kernel_;
  const MergeRules& rules_;
  int& next_position_;
  ir::NodeMap<tile::Tile, Scalar> places_;
  Sizes shape_;               ///< Of the result at hand.
  std::vector<Index> point_;  ///< Where the kernel has its elements.
};

}  // namespace

Scalar decayed(const Scalar& exponent, const Scalar& base, double rate) {
  return ir::unary(Op::exp, times_constant(ir::binary(Op::sub, exponent, base), rate));
}

MergedValues store_parts(tile::Kernel& kernel, const MergeRules& rules, int& next_position) {
  return PartMerger(kernel, rules, next_position).run();
}

}  // namespace tensorc::compiler
