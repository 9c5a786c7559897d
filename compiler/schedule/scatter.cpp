#include "compiler/schedule/scatter.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/schedule/evaluator.hpp"
#include "compiler/schedule/grid.hpp"
#include "compiler/schedule/schedule.hpp"
#include "ir/fail.hpp"
#include "ir/layout.hpp"
#include "ir/tensor/scatter.hpp"

namespace tensorc::compiler {
namespace {

using ir::Collisions;
using ir::Index;
using ir::Scalar;
using ir::loop::Access;
using ir::loop::Opcode;

constexpr int scatter_block_threads = 256;
/// The terms that a GPU's thread has under way at once, if there are enough for all.
constexpr int terms_in_flight = 4;
constexpr std::int64_t terms_in_task = 1 << 14;
/// A CPU's task takes at least this much of a slice, so that two seldom share a cache line.
constexpr std::int64_t least_owned_slice = 256;
constexpr std::int64_t owned_line_bytes = 64;
constexpr std::int64_t longest_unrolled_slice = 4;

DType unsigned_like(DType dtype) { return size_of(dtype) == size_of(DType::u64) ? DType::u64 : DType::u32; }

class ScatterLowering {
 public:
  ScatterLowering(const ir::Definition& scatter, const Nest& nest, const Target& target)
      : scatter_(scatter),
        parts_(ir::Scatter::of(scatter)),
        nest_(nest),
        target_(target),
        indexer_(builder_, target),
        evaluator_(builder_, indexer_, Memory(builder_, indexer_, nest.arguments, target, 0), nest.stored) {
    if (scatter.collisions() == Collisions::in_order || scatter.collisions() == Collisions::compensated)
      ordered_ = parts_.summed_variables();
    const auto moves_with_first = [&](int axis) { return parts_.subscripts[axis].uses(0); };
    if (!parts_.span && ordered_.empty() && parts_.domain.size() > 1 &&
        Indexer::usual(parts_.domain.front()) <= longest_unrolled_slice &&
        std::ranges::none_of(parts_.computed_axes(), moves_with_first))
      planes_ = static_cast<int>(parts_.domain.front());
  }

  LoweredNest run() && {
    Schedule schedule = target_.is_gpu() ? for_threads() : for_tasks();
    if (planes_ > 1) schedule.grid.dimensions.push_back({.variables = {0}, .extent = planes_, .unroll = planes_});
    Grid grid = map_grid(builder_, indexer_, schedule, target_);
    if (grid.blocks > std::numeric_limits<std::int32_t>::max())
      fail("'{}' has too many terms to scatter: {}", scatter_.name(), ir::element_count(parts_.domain));
    Tile tile = tile_of(indexer_, {Point{}}, schedule.grid, grid.positions, parts_.domain);
    for (const int variable : target_.is_gpu() ? ordered_ : std::vector<int>{}) {
      const Size extent = parts_.domain[variable];
      grid.counters.push_back({indexer_.variable({0, extent - 1}), builder_.constant(false, DType::i32),
                               indexer_.number(extent, DType::i32, true)});
      tile.front().at[variable] = grid.counters.back().variable;
    }
    emit_loops(builder_, indexer_, grid.counters, tile, {parts_.domain, scatter_.body(), truth(true)},
               target_.is_gpu() ? Splitting::never : Splitting::always,
               [&](Tile& points, const Scalar& body, const Scalar& /*active*/) {
                 parts_.span ? emit_span(points, body) : emit_unless_idle(points, body);
               });
    return {std::move(builder_).finish(schedule.threads), grid.blocks};
  }

 private:
  bool is_ordered(int variable) const { return std::ranges::count(ordered_, variable) > 0; }

  /// Neighbouring threads take neighbouring terms.
  Schedule for_threads() const {
    Dimension all{
        .variables = {}, .threads = std::min(scatter_block_threads, target_.most_threads), .interleaves = true};
    for (int variable = planes_ > 1 ? 1 : 0; variable < std::ssize(parts_.domain); ++variable) {
      if (is_ordered(variable)) continue;
      all.variables.push_back(variable);
      all.extent *= parts_.domain[variable];
    }
    if (ordered_.empty() && all.usual_steps() >= std::int64_t{terms_in_flight} * terms_in_flight * target_.processors)
      all.unroll = terms_in_flight;
    return {.grid = {{all}}, .threads = all.threads};
  }

  Schedule for_tasks() const {
    Schedule schedule;
    std::vector<Dimension>& dimensions = schedule.grid.dimensions;
    const auto outer = static_cast<int>(parts_.domain.size()) - (parts_.span ? 1 : 0);
    for (int variable = planes_ > 1 ? 1 : 0; variable < outer; ++variable) {
      if (upper_bound(parts_.domain[variable]) > 1) dimensions.push_back({{variable}, parts_.domain[variable]});
    }
    if (!dimensions.empty()) fit_slice(dimensions.back());
    std::int64_t room = terms_in_task;
    for (auto dimension = dimensions.rbegin(); dimension != dimensions.rend(); ++dimension) {
      const int variable = dimension->variables.front();
      const bool is_inner = !ordered_.empty() && variable > ordered_.front();
      const std::int64_t wanted = is_ordered(variable) ? upper_bound(dimension->extent)
                                  : is_inner           ? owned_slice(*dimension)
                                                       : room;
      dimension->task = std::clamp<std::int64_t>(wanted / dimension->span(), 1, upper_bound(dimension->steps()));
      room /= std::min(dimension->task, dimension->usual_steps()) * dimension->span();
    }
    return schedule;
  }

  /// Rows of a compressed matrix are often all that there is to share out besides.
  std::int64_t owned_slice(const Dimension& dimension) const {
    if (!parts_.span) return least_owned_slice;
    return std::max<std::int64_t>(dimension.usual_extent() / target_.processors,
                                  owned_line_bytes / size_of(scatter_.dtype()));
  }

  /// Gives the last variable lanes, if it just runs along the result.
  void fit_slice(Dimension& last) const {
    const int variable = last.variables.front();
    bool is_run = false;
    for (int axis = 0; axis < scatter_.rank(); ++axis) {
      const bool is_its_own = parts_.plain_variable(axis) == variable;
      if (!is_its_own && parts_.subscripts[axis].uses(variable)) return;
      is_run = is_run || (is_its_own && nest_.result.strides[axis] == 1);
    }
    if (is_ordered(variable) || (parts_.span && parts_.span->begin.uses(variable))) return;
    const int lanes = is_run ? target_.vector_bytes / size_of(scatter_.dtype()) : 1;
    last.lanes = last.is_fixed() ? static_cast<int>(std::gcd<std::int64_t>(lanes, last.usual_extent())) : lanes;
    if (parts_.span) {
      last.unroll = static_cast<int>(std::bit_floor<std::uint64_t>(std::clamp<std::int64_t>(
          std::min(owned_slice(last) / last.lanes, last.usual_steps()), 1, 2 * longest_unrolled_slice)));
    } else if (last.is_fixed() && last.steps() <= longest_unrolled_slice)
      last.unroll = static_cast<int>(last.steps());
  }

  /// The points of the tile have one span.
  void emit_span(Tile& tile, const Scalar& body) {
    const Size count = parts_.domain.back();
    const auto [begin, end] =
        span_at(evaluator_, indexer_, {body.operands().end()[-2], body.operands().back()}, count, tile.front());
    builder_.loop(begin, end, [&](Ref entry) {
      const Index last = indexer_.variable_for(entry, {0, count - 1});
      for (Point& point : tile) point.at.back() = last;
      emit(tile, body);
      return entry + 1;
    });
  }

  /// Atomic updates by 0 are left out, so nothing is read if one number shows that all are.
  void emit_unless_idle(const Tile& tile, const Scalar& body) {
    const Scalar& term = body.operand(0);
    if (scatter_.collisions() != Collisions::atomic || term.op() != ir::Op::select ||
        term.operand(0).variables() != 0 || !is_constant(term.operand(2), 0))
      return emit(tile, body);
    builder_.branch(evaluator_.evaluate(term.operand(0), {Point{}}, {}).front().real, [&] { emit(tile, body); });
  }

  void emit(const Tile& tile, const Scalar& body) {
    const std::vector<std::vector<Element>> tuples = evaluator_.evaluate_tuple(body, tile, {});
    const std::vector<int> computed = parts_.computed_axes();
    const DType type = indexer_.scalar_type(nest_.arguments[nest_.result.argument].reach.size());
    std::vector<Update> updates;
    for (std::size_t n = 0; n < tile.size(); ++n) {
      std::vector<Index> plain(scatter_.rank());
      for (int axis = 0; axis < scatter_.rank(); ++axis) {
        if (const std::optional<int> variable = parts_.plain_variable(axis)) plain[axis] = tile[n].at[*variable];
      }
      const Index first = nest_.result.offset_of(plain);
      Update update{cast(indexer_.evaluate(first.substitute(Indexer::lane, 0)), type), tile[n].mask,
                    broadcast(cast(tuples[n].front().real, scatter_.dtype()), compiler::lanes_of(first))};
      for (const int axis : computed) {
        const Ref subscript = tuples[n][1 + axis].real;
        update.offset =
            update.offset + cast(subscript, type) * cast(indexer_.evaluate(nest_.result.strides[axis]), type);
        if (scatter_.collisions() != Collisions::permutation && !parts_.span)
          update.is_inside = both(update.is_inside, is_below(subscript, scatter_.shape()[axis]));
      }
      updates.push_back(update);
    }
    if (scatter_.collisions() == Collisions::atomic) return update_atomically(updates);
    for (const Update& update : updates) {
      const bool is_uniform = !update.mask || update.mask.lanes() == 1;
      builder_.branch(both(update.is_inside, is_uniform ? update.mask : Ref{}),
                      [&] { combine(update.offset, is_uniform ? Ref{} : update.mask, update.term); });
    }
  }

  struct Update {
    Ref offset;
    Ref mask;
    Ref term;
    Ref is_inside{};
  };

  /// Whether it is from 0 to `extent - 1`.
  Ref is_below(Ref subscript, const Size& extent) {
    const Ref limit = cast(indexer_.evaluate(extent), DType::i64);
    if (target_.types.has(DType::u64)) return cast(subscript, DType::u64) < cast(limit, DType::u64);
    return (subscript.like(false) <= subscript) & (subscript < limit);
  }

  Access access_at(Ref offset, Ref mask) const {
    return {nest_.result.argument, offset.id, mask.id, size_of(scatter_.dtype())};
  }

  /// Floats that are not negative are in the order of their bits, with NaN last. An update that would change nothing is
  /// left out: a maximum only ever rises, so even a stale value shows that.
  void update_atomically(std::vector<Update>& updates) {
    const bool is_maximum = scatter_.combiner() == ir::Op::maximum;
    for (Update& update : updates) {
      const DType bits = unsigned_like(scatter_.dtype());
      if (update.term.element() != bits) update.term = bitcast(update.term, bits);
      update.mask = both(update.mask, update.is_inside);
      const Ref held = is_maximum ? builder_.load(access_at(update.offset, update.mask), 1) : update.term.like(false);
      update.mask = both(update.mask, held < update.term);
    }
    for (const Update& update : updates)
      builder_.update_atomically(access_at(update.offset, update.mask), is_maximum ? Opcode::max : Opcode::add,
                                 update.term);
  }

  void combine(Ref offset, Ref mask, Ref term) {
    const Access element = access_at(offset, mask);
    if (scatter_.collisions() == Collisions::none || scatter_.collisions() == Collisions::permutation)
      return builder_.store(element, term);
    const Ref before = builder_.load(element, term.lanes());
    const Ref after = apply(scatter_.combiner() == ir::Op::maximum ? Opcode::max : Opcode::add, before, term);
    builder_.store(element, after);
    if (scatter_.collisions() != Collisions::compensated) return;
    // Knuth's two-sum, which keeps the error off the path from one term to the next.
    const Ref gained = after - before;
    const Access error = access_at(offset + std::int64_t{nest_.result.strides.back()}, mask);
    builder_.store(error, builder_.load(error, term.lanes()) + ((before - (after - gained)) + (term - gained)));
  }

  const ir::Definition& scatter_;
  ir::Scatter parts_;
  const Nest& nest_;
  const Target& target_;
  std::vector<int> ordered_;  ///< The variables that one thread runs over.
  /// The extent of a short first variable that no destination is computed from. A thread takes all of it at once.
  int planes_ = 1;
  ir::loop::Builder builder_;
  Indexer indexer_;
  Evaluator evaluator_;
};

}  // namespace

std::pair<Ref, Ref> span_at(Evaluator& evaluator, Indexer& indexer, const ir::Scatter::Span& span, const Size& count,
                            Point point) {
  point.mask = {};
  // Without a sign, one comparison does.
  const auto is_narrow = [](const Scalar& bound) {
    return bound.op() == ir::Op::cast && bound.operand(0).dtype() == DType::i32;
  };
  const bool are_narrow = is_narrow(span.begin) && is_narrow(span.end) && upper_bound(count) < (1 << 30);
  const Ref most = cast(indexer.number(count, indexer.scalar_type(count), false), are_narrow ? DType::u32 : DType::u64);
  const auto inside = [&](const Scalar& bound) {
    const Ref given = evaluator.evaluate(are_narrow ? bound.operand(0) : bound, {point}, {}).front().real;
    return cast(apply(Opcode::min, cast(given, most.element()), most), indexer.scalar_type(2 * count));
  };
  const Ref begin = inside(span.begin);
  return {begin, inside(span.end)};
}

LoweredNest lower_scatter(const ir::Definition& scatter, Nest nest, const Target& target) {
  if (scatter.collisions() == Collisions::unsettled) bug("the scatter '{}' has not been expanded", scatter.name());
  if (scatter.collisions() == Collisions::atomic)
    nest.arguments[nest.result.argument].dtype = unsigned_like(scatter.dtype());
  return ScatterLowering(scatter, nest, target).run();
}

}  // namespace tensorc::compiler
