#include "compiler/lower/batched/steps.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/schedule/accumulator.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Op;
using ir::Scalar;
using ir::loop::Opcode;

/// The guard of a fold, by what a square can make of each part.
struct SortedGuard {
  Scalar on_result = truth(true);  ///< Uses no folded variable.
  std::vector<Index> on_last{};    ///< Inequalities that bound the last one.
  Scalar others = truth(true);
};

SortedGuard sort_guard(const Scalar& guard, std::span<const batched::Range> along, int batch_rank) {
  SortedGuard sorted;
  for (const Scalar& condition : conjuncts_of(guard)) {
    const bool bounds_last = condition.op() == Op::inequality && condition.index().is_linear() &&
                             magnitude(condition.index().coefficient(along.back().id)) == 1 &&
                             std::countr_zero(condition.variables()) >= batch_rank;
    if (bounds_last) {
      sorted.on_last.push_back(condition.index());
    } else {
      Scalar& part = condition.variables() >> along.front().id == 0 ? sorted.on_result : sorted.others;
      part = conjoin(part, condition);
    }
  }
  return sorted;
}

Element plus_product(const Element& sum, const Element& a, const Element& b) {
  if (!sum.imag) return {mul_add(a.real, b.real, sum.real)};
  return {mul_add(-a.imag, b.imag, mul_add(a.real, b.real, sum.real)),
          mul_add(a.imag, b.real, mul_add(a.real, b.imag, sum.imag))};
}

class SquareFolder {
 public:
  SquareFolder(const FoldRequest& request, const CountedLoops& loops, Evaluator& evaluator,
               const Evaluator::Reducer& read_tiles)
      : request_(request),
        folds_(request.map.folds),
        last_(request.map.along.back()),
        loops_(loops),
        evaluator_(evaluator),
        read_tiles_(read_tiles) {
    for (const batched::Fold& fold : folds_) {
      Guarded term{truth(true), fold.term};
      if (folds_.size() == 1 && !fold.position)
        term = split_guard(fold.term, ir::identity_of(fold.combiner, fold.term.dtype()));
      guard_ = sort_guard(term.condition, request.map.along, request.batch_rank);
      const bool is_dot = fold.combiner == Op::add && term.value.op() == Op::mul && ir::is_inexact(term.value.dtype());
      is_dot_.push_back(is_dot);
      factors_.insert(factors_.end(),
                      {is_dot ? term.value.operand(0) : term.value, is_dot ? term.value.operand(1) : term.value});
    }
  }

  ir::NodeMap<Scalar, std::vector<Element>> run(Tile square) && {
    points_ = square.size();
    for (const batched::Fold& fold : folds_) {
      state_.insert(state_.end(), points_, identity_of(fold));
      if (fold.position)
        state_.insert(state_.end(), points_, {cast(loops_.number(last_.begin.substitute(square[0].at)), DType::i32)});
    }
    Tile inside = square;
    evaluator_.restrict(inside, guard_.on_result);
    fold_from(0, inside);

    for (Point& point : square) point.mask = {};
    evaluator_.restrict(square, guard_.on_result);
    ir::NodeMap<Scalar, std::vector<Element>> results;
    auto next = state_.begin();
    for (const batched::Fold& fold : folds_) {
      for (const Point& point : square) results[fold.total].push_back(select(point.mask, *next++, identity_of(fold)));
      for (std::size_t n = 0; fold.position && n < points_; ++n) results[*fold.position].push_back(*next++);
    }
    return results;
  }

 private:
  Element identity_of(const batched::Fold& fold) const {
    return constant_element(loops_.builder(), ir::identity_of(fold.combiner, fold.term.dtype()),
                            ir::compute_type(fold.term.dtype()));
  }

  void loop(Ref begin, Ref end, const ir::Interval& range, const CountedLoops::Body& body) {
    loops_.carry(state_, begin, end, range, [&](Ref counter, const Index& index) {
      body(index);
      return counter + 1;
    });
  }

  void fold_from(std::size_t depth, Tile square) {
    const batched::Range& range = request_.map.along[depth];
    const Index begin = range.begin.substitute(square[0].at);
    const Index end = range.end.substitute(square[0].at);
    if (depth + 1 == request_.map.along.size()) return fold_line(square, begin, end);
    const auto take = [&](const Index& value) {
      for (Point& point : square) point.at[range.id] = value;
      fold_from(depth + 1, square);
    };
    if (!request_.is_unrolled) return loop(loops_.number(begin), loops_.number(end), range.bounds(), take);
    for (std::int64_t n = begin.constant(); n < end.constant(); ++n) take(n);
  }

  /// Runs along the last variable, and tests the guard's bounds only in the steps where they cut the square.
  void fold_line(const Tile& square, const Index& first, const Index& limit) {
    const Scalar edge = conjoin(guard_.others, all_hold(guard_.on_last));
    if (request_.is_unrolled) return add_terms(square, first, (limit - first).constant(), edge);
    const std::int64_t extent = limit.bounds().hi;
    const bool is_aligned =
        first.common_factor() % request_.run == 0 &&
        (limit.is_constant() ? first.bounds().hi <= extent : limit.common_factor() % request_.run == 0);
    const std::int64_t step = is_aligned ? request_.run : 1;
    const auto steps_to = [&](const Index& position) {
      const Ref clamped =
          apply(Opcode::min, apply(Opcode::max, loops_.number(position), loops_.number(0)), loops_.number(extent));
      return loops_.indexer().divide(clamped, step, true);
    };
    // Some point has terms from `begin` to `end`, and all do from `inner_begin` to `inner_end`.
    const Ref start = loops_.number(floor_div(first, step));
    const Ref stop = loops_.number(floor_div(limit, step));
    Ref begin = start, inner_begin = start, inner_end = stop, end = stop;
    for (const Index& bound : guard_.on_last) {
      std::vector<Index> margins;
      for (Point point : square) {
        point.at[last_.id] = 0;
        margins.push_back(bound.substitute(point.at));
      }
      const auto [least, most] = std::ranges::minmax(margins, {}, &Index::constant);
      if (bound.coefficient(last_.id) > 0) {
        begin = apply(Opcode::max, begin, steps_to(-most));
        inner_begin = apply(Opcode::max, inner_begin, steps_to(-least + step - 1));
      } else {
        inner_end = apply(Opcode::min, inner_end, steps_to(least + 1));
        end = apply(Opcode::min, end, steps_to(most + step));
      }
    }
    const auto run = [&](Ref from, Ref to, const Scalar& condition) {
      loop(from, to, {first.bounds().lo / step, extent / step - 1},
           [&](const Index& k) { add_terms(square, k * step, step, condition); });
    };
    if (begin.id != start.id) run(begin, apply(Opcode::min, inner_begin, end), edge);
    run(inner_begin, inner_end, guard_.others);
    if (end.id != stop.id) run(apply(Opcode::max, inner_begin, inner_end), end, edge);
    if (limit.is_constant()) add_terms(square, extent / step * step, extent % step, edge);
  }

  void add_terms(const Tile& square, const Index& first, std::int64_t count, const Scalar& condition) {
    if (count <= 0) return;
    Tile points;
    for (const Point& point : square) {
      for (std::int64_t n = 0; n < count; ++n) points.emplace_back(Point{point.at}).at[last_.id] = first + n;
    }
    evaluator_.restrict(points, condition);
    // A point that does not count may add what it likes, but must not load from just anywhere.
    std::vector<Ref> masks;
    for (std::size_t n = 0; n < points.size(); ++n)
      masks.push_back(std::exchange(points[n].mask, both(points[n].mask, square[n / count].mask)));

    const auto factors = evaluator_.evaluate_tuple(ir::tuple(factors_), points, read_tiles_);
    std::size_t base = 0;
    for (std::size_t which = 0; which < folds_.size(); ++which) {
      const batched::Fold& fold = folds_[which];
      for (std::size_t n = 0; n < points.size(); ++n) {
        Element& total = state_[base + n / count];
        const Element term = widened(factors[n][2 * which]);
        const bool is_first = request_.is_unrolled && request_.map.along.size() == 1 && n % count == 0;
        if (fold.position) {
          const Ref is_greater = is_first ? Ref{} : total.real < term.real;
          Element& position = state_[base + points_ + n / count];
          position = select(is_greater, {cast(loops_.number(points[n].at[last_.id]), DType::i32)}, position);
          total = select(is_greater, term, total);
        } else if (is_dot_[which]) {
          total = select(masks[n], plus_product(total, term, widened(factors[n][2 * which + 1])), total);
        } else {
          total =
              select(masks[n], is_first && fold.combiner != Op::add ? term : apply(fold.combiner, total, term), total);
        }
      }
      base += fold.position ? 2 * points_ : points_;
    }
  }

  const FoldRequest& request_;
  std::span<const batched::Fold> folds_;
  const batched::Range& last_;
  const CountedLoops& loops_;
  Evaluator& evaluator_;
  const Evaluator::Reducer& read_tiles_;
  SortedGuard guard_;
  std::vector<bool> is_dot_;
  std::vector<Scalar> factors_;  ///< Two for each fold. Unless it is a dot, both are its term.
  std::size_t points_ = 0;
  std::vector<Element> state_;  ///< For each fold, the totals of all points, and then their positions.
};

}  // namespace

void CountedLoops::run(const Index& begin, const Index& end, int step, const ir::Interval& range,
                       const Body& body) const {
  if (range.empty()) return;
  if (surely((end - begin).bounds().lo > 0) && surely((end - begin).bounds().hi <= step)) return body(begin);
  builder_.loop(number(begin), number(end), [&](Ref counter) {
    body(indexer_.variable_for(counter, range));
    return counter + number(step);
  });
}

void CountedLoops::carry(std::vector<Element>& state, Ref begin, Ref end, const ir::Interval& range,
                         const std::function<Ref(Ref, const Index&)>& body) const {
  if (range.empty()) return;
  std::vector<Register> variables;
  for (const Element& element : state) variables.emplace_back(builder_, element, lanes_);
  const auto read = [&] { std::ranges::transform(variables, state.begin(), &Register::read); };
  builder_.loop(begin, end, [&](Ref counter) {
    read();
    const Ref next = body(counter, indexer_.variable_for(counter, range));
    for (std::size_t n = 0; n < state.size(); ++n) variables[n].assign(state[n]);
    return next;
  });
  read();
}

ir::NodeMap<Scalar, std::vector<Element>> take_folds(const FoldRequest& request, const Tile& square,
                                                     const CountedLoops& loops, Evaluator& evaluator,
                                                     const Evaluator::Reducer& read_tiles) {
  return SquareFolder(request, loops, evaluator, read_tiles).run(square);
}

}  // namespace tensorc::compiler
