#include "compiler/schedule/loops.hpp"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/analyze/pieces.hpp"
#include "compiler/analyze/simplify.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::Scalar;
using ir::loop::Opcode;

/// Code is made for no more pieces than this.
constexpr int max_pieces = 4;

/// The least or greatest value that a variable, in which `index` is linear, can give it.
Index at_extreme(const Index& index, int variable, bool greatest) {
  for (const Index::Term& term : index.terms()) {
    if (term.atom->kind != Index::Atom::Kind::variable || term.atom->id != variable) continue;
    return index.substitute(variable, (term.coefficient > 0) == greatest ? term.atom->range.hi : term.atom->range.lo);
  }
  return index;
}

/// The extremes of some indices over all lanes. Of those that differ by a constant, only the most extreme stays.
std::vector<Index> extremes(const std::vector<Index>& indices, bool greatest) {
  std::vector<Index> kept;
  for (const Index& index : indices) {
    const Index extreme = at_extreme(index, Indexer::lane, greatest);
    const auto twin = std::ranges::find_if(kept, [&](const Index& other) { return (other - extreme).is_constant(); });
    if (twin == kept.end()) {
      kept.push_back(extreme);
    } else if ((extreme.constant() > twin->constant()) == greatest) {
      *twin = extreme;
    }
  }
  return kept;
}

/// Whether two of these constraints rule each other out.
bool contradictory(const std::vector<Index>& constraints) {
  return std::ranges::any_of(constraints, [&](const Index& a) {
    return std::ranges::any_of(constraints, [&](const Index& b) { return surely((a + b).bounds().hi < 0); });
  });
}

/// Tiles that need no masks: those for which all `constraints` are `>= 0`.
struct Interior {
  std::vector<Index> constraints;
  Scalar value;
  Scalar active;
};

class LoopEmitter {
 public:
  LoopEmitter(ir::loop::Builder& builder, Indexer& indexer, std::span<const Counter> counters, const Tile& tile,
              const Work& work, const TileEmitter& emit, const std::function<void()>& emit_edge)
      : builder_(builder), indexer_(indexer), tile_(tile), work_(work), emit_(emit), emit_edge_(emit_edge) {
    for (const Counter& counter : counters) {
      if (!counter.variable.is_constant()) counters_.push_back(counter);
    }
  }

  void run(Splitting splitting) {
    if (splitting != Splitting::never) {
      ir::Facts facts{ir::Zone(work_.extents)};
      find_bounds(facts);
      find_interiors(facts);
      if (splitting == Splitting::to_skip && interiors_.size() < 2) interiors_.clear();
    }
    loop(0);
  }

 private:
  std::vector<Index> at_points(const Index& index) const {
    std::vector<Index> values;
    for (const Point& point : tile_) values.push_back(index.substitute(point.at));
    return values;
  }

  bool is_linear_in(const Index& index, const Counter& counter) const {
    return indexer_.is_linear_in(index, counter.variable.as_variable());
  }

  bool is_linear(const Index& index) const {
    return index.is_linear_in(Indexer::lane) && (counters_.empty() || is_linear_in(index, counters_.back()));
  }

  bool can_split_on(const Index& inequality) const {
    return std::ranges::all_of(at_points(inequality), [&](const Index& index) { return is_linear(index); });
  }

  /// The innermost loop whose counter is in `index`, or -1.
  int level_of(const Index& index) const {
    int level = static_cast<int>(counters_.size()) - 1;
    const auto is_free_of = [&](const Counter& counter) {
      return !index.uses(counter.variable.as_variable()) && is_linear_in(index, counter);
    };
    while (level >= 0 && is_free_of(counters_[level])) --level;
    return level;
  }

  /// Bounds the loops to the steps where some point can be active. What then holds for every point becomes a fact.
  void find_bounds(ir::Facts& facts) {
    for (const Scalar& conjunct : conjuncts_of(work_.active)) {
      if (conjunct.op() != ir::Op::inequality || !can_split_on(conjunct.index())) continue;
      const std::vector<Index> best = extremes(at_points(conjunct.index()), true);
      const int level = level_of(best.front());
      if (best.size() > 1 || level < 0 || !is_linear_in(best.front(), counters_[level])) continue;
      bounds_.push_back(best.front());
      if (best == extremes(at_points(conjunct.index()), false)) facts.assume(conjunct.index());
    }
    work_.active = simplify(work_.active, facts);
    work_.value = simplify(work_.value, facts);
  }

  void find_interiors(const ir::Facts& facts) {
    std::vector<Index> limits;
    for (const Point& point : tile_) limits.insert(limits.end(), point.limits.begin(), point.limits.end());
    if (!std::ranges::all_of(limits, [&](const Index& limit) { return is_linear(limit); })) return;

    const auto can_split = [&](const Index& inequality) { return can_split_on(inequality); };
    for (const Piece& piece : pieces_of(work_.value, work_.active, facts, can_split, max_pieces)) {
      std::vector<Index> needed = limits;
      for (const Index& constraint : piece.constraints) {
        std::ranges::copy(at_points(constraint), std::back_inserter(needed));
      }
      needed = extremes(needed, false);
      std::erase_if(needed, is_certain);
      const bool is_skipped = is_false(piece.active) && !bounds_.empty();
      if (!contradictory(needed) && !is_skipped) interiors_.push_back({needed, piece.value, piece.active});
    }
  }

  /// Narrows [begin, end) to where `constraint >= 0`.
  void narrow(const Index& constraint, const Index& counter, Ref* begin, Ref* end) {
    const Size rate = constraint.coefficient(counter.as_variable());
    const Index rest = constraint - counter * rate;
    Ref* bound = rate > 0 ? begin : end;
    if (rate == 0 || bound == nullptr) return;
    const Ref distance = indexer_.evaluate(rate > 0 ? rate - 1 - rest : rest - rate);
    const Ref steps =
        indexer_.divide(apply(Opcode::max, distance, distance.like(0.0)), magnitude(rate), !rate.is_symbolic());
    const DType type = size_of(steps.element()) > size_of(bound->element()) ? steps.element() : bound->element();
    const Ref limit = apply(Opcode::min, cast(steps, type), cast(*end, type));
    *bound = rate > 0 ? apply(Opcode::max, *begin, cast(limit, begin->element())) : cast(limit, end->element());
  }

  void loop(int level) {
    if (level == std::ssize(counters_)) return dispatch(0, {}, {});
    Counter counter = counters_[level];
    for (const Index& bound : bounds_) {
      if (level_of(bound) == level) narrow(bound, counter.variable, &counter.begin, &counter.end);
    }
    builder_.loop(counter.begin, counter.end, [&](Ref step) {
      indexer_.bind(counter.variable, step);
      const Ref next = step + 1;
      if (level + 1 < std::ssize(counters_) || interiors_.empty() || interiors_.front().constraints.empty()) {
        loop(level + 1);
        return next;
      }
      const auto resume = builder_.declare(next);
      dispatch(0, Counter{counter.variable, step, counter.end}, resume);
      return builder_.read(resume);
    });
  }

  /// Finds the interior that the tile is in. With a `rest` of the innermost loop, goes on to that interior's end.
  void dispatch(std::size_t first, const std::optional<Counter>& rest, ir::loop::VariableId resume) {
    if (first == interiors_.size()) return emit_edge_ && !interiors_.empty() ? emit_edge_() : emit_masked();
    const Interior& interior = interiors_[first];
    Ref inside;
    for (const Index& constraint : interior.constraints) inside = both(inside, indexer_.test(constraint));
    const auto stay = [&] {
      if (!rest) return emit_interior(interior);
      Ref end = rest->end;
      for (const Index& constraint : interior.constraints) narrow(constraint, rest->variable, nullptr, &end);
      builder_.loop(rest->begin, end, [&](Ref step) {
        indexer_.bind(rest->variable, step);
        emit_interior(interior);
        return step + 1;
      });
      indexer_.bind(rest->variable, rest->begin);
      builder_.assign(resume, end);
    };
    builder_.branch(inside, stay, [&] { dispatch(first + 1, rest, resume); });
  }

  void emit_interior(const Interior& interior) {
    if (is_false(interior.active)) return;
    Tile tile = tile_;
    for (Point& point : tile) point.limits.clear();
    emit_(tile, interior.value, interior.active);
  }

  void emit_masked() {
    Tile tile = tile_;
    for (Point& point : tile) {
      for (const Index& limit : std::exchange(point.limits, {})) point.mask = both(point.mask, indexer_.test(limit));
    }
    emit_(tile, work_.value, work_.active);
  }

  ir::loop::Builder& builder_;
  Indexer& indexer_;
  const Tile& tile_;
  Work work_;
  const TileEmitter& emit_;
  const std::function<void()>& emit_edge_;
  std::vector<Counter> counters_;
  std::vector<Index> bounds_;
  std::vector<Interior> interiors_;
};

}  // namespace

void emit_loops(ir::loop::Builder& builder, Indexer& indexer, std::span<const Counter> counters, const Tile& tile,
                const Work& work, Splitting splitting, const TileEmitter& emit,
                const std::function<void()>& emit_edge) {
  LoopEmitter(builder, indexer, counters, tile, work, emit, emit_edge).run(splitting);
}

}  // namespace tensorc::compiler
