#include "compiler/schedule/local/reduction.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/schedule/accumulator.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Definition;
using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::loop::Opcode;

/// The guard of a reduction, by what a tile can make of each part.
struct SortedGuard {
  Scalar on_result = truth(true);  ///< Uses no reduced variable.
  std::vector<Index> on_last{};    ///< Inequalities that bound the last reduced variable.
  Scalar others = truth(true);
};

SortedGuard sort_guard(const Scalar& guard, const Definition& reduction, int batch_rank) {
  const int last = static_cast<int>(reduction.domain().size()) - 1;
  SortedGuard sorted;
  for (const Scalar& condition : conjuncts_of(guard)) {
    const bool bounds_last = condition.op() == Op::inequality && condition.index().is_linear() &&
                             magnitude(condition.index().coefficient(last)) == 1 &&
                             std::countr_zero(condition.variables()) >= batch_rank;
    if (bounds_last) {
      sorted.on_last.push_back(condition.index());
    } else {
      Scalar& part = condition.variables() >> reduction.rank() == 0 ? sorted.on_result : sorted.others;
      part = conjoin(part, condition);
    }
  }
  return sorted;
}

class TileReduction {
 public:
  TileReduction(const Workshop& shop, Evaluator& evaluator, const Evaluator::Reducer& read_local, const Stage& stage,
                int batch_rank)
      : shop_(shop),
        evaluator_(evaluator),
        read_local_(read_local),
        tensor_(stage.tensor),
        batch_rank_(batch_rank),
        identity_(ir::identity_of(tensor_.combiner(), tensor_.dtype())),
        body_(split_guard(stage.value, identity_)),
        guard_(sort_guard(body_.condition, tensor_, batch_rank)) {}

  std::vector<Element> run(Tile tile) && {
    Tile inside = without_overhang(tile);
    evaluator_.restrict(inside, guard_.on_result);
    for (std::size_t n = 0; n < tile.size(); ++n)
      sums_.emplace_back(shop_.builder(), tensor_.combiner(), tensor_.dtype(), shop_.lanes(), false);

    const Sizes outer(tensor_.reduced().begin(), tensor_.reduced().end() - 1);
    const std::int64_t lines = ir::element_count(outer);
    shop_.loop(shop_.number(0), shop_.number(lines), {0, lines - 1}, [&](const Index& line) {
      Tile points = inside;
      for (Point& point : points) std::ranges::copy(ir::unflatten(line, outer), std::back_inserter(point.at));
      reduce_line(points);
    });

    evaluator_.restrict(tile, guard_.on_result);
    const Element nothing = constant_element(shop_.builder(), identity_, ir::compute_type(tensor_.dtype()));
    std::vector<Element> results;
    for (std::size_t n = 0; n < tile.size(); ++n) results.push_back(select(tile[n].mask, sums_[n].result(), nothing));
    return results;
  }

 private:
  /// Masks off the points that lie past the end of the last two axes.
  Tile without_overhang(Tile tile) const {
    for (Point& point : tile) {
      for (int axis = std::max(batch_rank_, tensor_.rank() - 2); axis < tensor_.rank(); ++axis) {
        if (point.at[axis].bounds().hi >= tensor_.shape()[axis])
          point.mask = both(point.mask, shop_.number(point.at[axis]) < shop_.number(tensor_.shape()[axis]));
      }
    }
    return tile;
  }

  /// Runs along the last reduced variable, and tests its bounds only in the steps where they cut the tile.
  void reduce_line(const Tile& tile) {
    const std::int64_t extent = tensor_.reduced().back();
    const std::int64_t step = local_run(tensor_.dtype(), shop_.target());
    const std::int64_t steps = extent / step;
    const auto steps_to = [&](const Index& position) {
      const Ref clamped =
          apply(Opcode::min, apply(Opcode::max, shop_.number(position), shop_.number(0)), shop_.number(extent));
      return shop_.indexer().divide(clamped, step, true);
    };
    // Some point has terms from `begin` to `end`, and all do from `inner_begin` to `inner_end`.
    const Ref zero = shop_.number(0);
    const Ref all = shop_.number(steps);
    Ref begin = zero, inner_begin = zero, inner_end = all, end = all;
    for (const Index& bound : guard_.on_last) {
      std::vector<Index> margins;
      for (Point point : tile) {
        point.at.emplace_back(0);
        margins.push_back(bound.substitute(point.at));
      }
      const auto [least, most] = std::ranges::minmax(margins, {}, &Index::constant);
      if (bound.coefficient(static_cast<int>(tile[0].at.size())) > 0) {
        begin = apply(Opcode::max, begin, steps_to(-most));
        inner_begin = apply(Opcode::max, inner_begin, steps_to(-least + step - 1));
      } else {
        inner_end = apply(Opcode::min, inner_end, steps_to(least + 1));
        end = apply(Opcode::min, end, steps_to(most + step));
      }
    }
    const Scalar edge = conjoin(guard_.others, all_hold(guard_.on_last));
    const auto run = [&](Ref from, Ref to, const Scalar& condition) {
      shop_.loop(from, to, {0, steps - 1}, [&](const Index& k) { add_terms(tile, k * step, step, condition); });
    };
    if (begin.id != zero.id) run(begin, apply(Opcode::min, inner_begin, end), edge);
    run(inner_begin, inner_end, guard_.others);
    if (end.id != all.id) run(apply(Opcode::max, inner_begin, inner_end), end, edge);
    if (extent % step != 0) add_terms(tile, steps * step, extent % step, edge);
  }

  void add_terms(const Tile& tile, const Index& first, std::int64_t count, const Scalar& condition) {
    Tile points;
    std::vector<Ref> outer_masks;
    for (const Point& point : tile) {
      for (std::int64_t n = 0; n < count; ++n) {
        points.push_back({point.at});
        points.back().at.push_back(first + n);
        outer_masks.push_back(point.mask);
      }
    }
    evaluator_.restrict(points, condition);
    // A point that does not count may add what it likes, but must not load from just anywhere.
    std::vector<Ref> masks;
    for (std::size_t n = 0; n < points.size(); ++n)
      masks.push_back(std::exchange(points[n].mask, both(points[n].mask, outer_masks[n])));

    Accumulator::add_terms(sums_, body_.value, masks,
                           [&](const Scalar& part) { return evaluator_.evaluate(part, points, read_local_); });
  }

  const Workshop& shop_;
  Evaluator& evaluator_;
  const Evaluator::Reducer& read_local_;
  const Definition& tensor_;
  int batch_rank_;
  ir::Number identity_;
  Guarded body_;
  SortedGuard guard_;
  std::vector<Accumulator> sums_;
};

}  // namespace

std::vector<Element> reduce_tile(const Workshop& shop, Evaluator& evaluator, const Evaluator::Reducer& read_local,
                                 const Stage& stage, int batch_rank, const Tile& tile) {
  return TileReduction(shop, evaluator, read_local, stage, batch_rank).run(tile);
}

}  // namespace tensorc::compiler
