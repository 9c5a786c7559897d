#include "compiler/schedule/staged_product.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <span>
#include <utility>

#include <fmt/core.h>

#include "compiler/schedule/accumulator.hpp"
#include "compiler/schedule/box_layout.hpp"
#include "ir/layout.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

constexpr int unrolled_terms = 4;

/// A factor's part of one slice, in shared memory.
class StagedBox {
 public:
  StagedBox(ir::loop::Builder& builder, Indexer& indexer, const Blocking& blocking, int factor, const Index& thread,
            const Target& target)
      : builder_(builder),
        indexer_(indexer),
        blocking_(blocking),
        factor_(blocking.factors[factor]),
        type_(ir::compute_type(blocking.product.dtype())),
        sides_(blocking.sides()),
        layout_(blocking, factor_, target),
        buffer_(builder.add_buffer(
            {fmt::format("factor{}", factor), type_, ir::loop::Buffer::Space::shared, layout_.size()})) {
    for (int n = 0; n < std::ssize(sides_); ++n) {
      if (factor_.uses(sides_[n])) own_.push_back(n);
    }
    find_shares(thread);
  }

  /// This thread's share of the box at these steps.
  std::vector<Element> fetch(Evaluator& evaluator, std::span<const Index> steps) {
    Tile tile;
    for (const Share& share : shares_) {
      Point& point = tile.emplace_back(std::vector<Index>(blocking_.extents.size()), share.mask);
      for (const int n : own_) {
        point.mask = both(point.mask, is_inside(n, steps[n], share));
        set_variables(point, sides_[n], coordinate(n, steps[n], share), blocking_.extents);
      }
    }
    return evaluator.evaluate(factor_.value, tile, {});
  }

  /// Stores what was fetched, with zeros beyond the end of the sum.
  void put(std::span<const Element> fetched, std::span<const Index> steps) {
    for (std::size_t at = 0; at < shares_.size(); ++at) {
      const Share& share = shares_[at];
      Ref counts;
      for (const int n : own_) counts = is_summed(n) ? both(counts, is_inside(n, steps[n], share)) : counts;
      const int lanes = layout_.fetches().back().lanes;
      Ref value = broadcast(cast(fetched[at].real, type_), lanes);
      if (counts) value = select(counts, value, value.like(0.0));
      const Index offset = layout_.offset_of(share.place);
      const int run = layout_.written_run();
      for (int lane = 0; lane < lanes; lane += run)
        builder_.store(access(offset.substitute(Indexer::lane, lane), run, share.mask), slice(value, lane, run));
    }
  }

  /// The factor at these places in the box, whose lanes are those of the grid.
  std::vector<Ref> read(std::span<const std::vector<Index>> places) {
    ir::NodeMap<ir::Digest, Ref> loaded;
    std::vector<Ref> values;
    for (const std::vector<Index>& place : places) {
      const Index offset = layout_.offset_of(place);
      const Index first = offset.substitute(Indexer::lane, 0);
      const int run = layout_.read_run();
      const auto within = static_cast<int>(first.constant() % run);
      Ref& vector = loaded[(first - within).digest()];
      if (!vector) vector = builder_.load(access(first - within, run, {}), run);
      values.push_back(slice(vector, within, compiler::lanes_of(offset)));
    }
    return values;
  }

 private:
  /// A vector that this thread brings in.
  struct Share {
    std::vector<Index> place;
    Ref mask;
  };

  bool is_summed(int n) const { return n >= std::ssize(blocking_.grid.dimensions); }

  void find_shares(const Index& thread) {
    Sizes threads;
    for (const BoxLayout::Fetch& fetch : layout_.fetches()) threads.push_back(fetch.threads);
    const std::int64_t busy = ir::element_count(threads);
    const std::vector<Index> digits = ir::unflatten(floor_mod(thread, busy), threads);
    shares_ = {{std::vector<Index>(sides_.size()), is_below(thread, busy)}};
    for (std::size_t n = 0; n < threads.size(); ++n) {
      const BoxLayout::Fetch& fetch = layout_.fetches()[n];
      const Index digit = indexer_.variable_for(indexer_.evaluate_fixed(digits[n]), {0, fetch.threads - 1});
      for (const Share& coarse : std::exchange(shares_, {})) {
        for (std::int64_t first = 0; first < fetch.vectors; first += fetch.threads) {
          Share& share = shares_.emplace_back(coarse);
          share.place[fetch.side] = (digit + first) * fetch.lanes + Index::axis(Indexer::lane, fetch.lanes);
          share.mask = both(share.mask, is_below(digit, fetch.vectors - first));
        }
      }
    }
  }

  /// None if it always is.
  Ref is_below(const Index& index, std::int64_t end) {
    if (index.bounds().hi < end) return {};
    const Ref value = indexer_.evaluate_fixed(index);
    return value < value.like(end);
  }

  Index coordinate(int n, const Index& step, const Share& share) const {
    return step * sides_[n].span() + share.place[n];
  }

  /// The lanes of a share divide the extent, so the first speaks for all.
  Ref is_inside(int n, const Index& step, const Share& share) {
    const Dimension& dimension = sides_[n];
    if (dimension.extent % dimension.span() == 0) return {};
    const Index extent =
        dimension.is_fixed() ? dimension.extent : indexer_.extent_variable(dimension.extent, 1, dimension.variables[0]);
    return indexer_.test(extent - 1 - coordinate(n, step, share).substitute(Indexer::lane, 0));
  }

  ir::loop::Access access(const Index& offset, int lanes, Ref mask) {
    return {buffer_, indexer_.evaluate_fixed(offset).id, mask.id, lanes * size_of(type_)};
  }

  ir::loop::Builder& builder_;
  Indexer& indexer_;
  const Blocking& blocking_;
  const StagedFactor& factor_;
  DType type_;
  std::vector<Dimension> sides_;
  BoxLayout layout_;
  ir::loop::BufferId buffer_;
  std::vector<int> own_;  ///< The sides that the factor has.
  std::vector<Share> shares_;
};

class SliceLoop {
 public:
  SliceLoop(ir::loop::Builder& builder, Indexer& indexer, Evaluator& evaluator, const Blocking& blocking,
            const Grid& grid, const Target& target)
      : builder_(builder),
        indexer_(indexer),
        evaluator_(evaluator),
        blocking_(blocking),
        grid_(grid),
        boxes_{StagedBox(builder, indexer, blocking, 0, grid.thread, target),
               StagedBox(builder, indexer, blocking, 1, grid.thread, target)} {
    for (const Dimension& dimension : blocking.sum.dimensions) {
      slices_.push_back(dimension.steps());
      slice_.push_back(dimension.span());
    }
    for (std::size_t n = 0; n < blocking.grid.dimensions.size(); ++n) {
      const Dimension& dimension = blocking.grid.dimensions[n];
      for (const std::vector<Index>& coarse : std::exchange(places_, {})) {
        for (int copy = 0; copy < dimension.unroll; ++copy)
          places_.emplace_back(coarse).push_back(coordinate_of(dimension, {0, grid.positions[n].thread}, copy));
      }
    }
    const Element zero{builder.constant(0.0, ir::compute_type(blocking.product.dtype()))};
    for (std::size_t n = 0; n < places_.size(); ++n)
      sums_.emplace_back(builder, zero, blocking.grid.dimensions.back().lanes);
  }

  /// The next slice is on its way to registers while one is multiplied.
  std::vector<Element> run() && {
    std::array<std::vector<Register>, 2> held;
    for (const int factor : {0, 1}) {
      for (const Element& first : boxes_[factor].fetch(evaluator_, steps_at(0)))
        held[factor].emplace_back(builder_, first, first.real.lanes());
    }
    const std::int64_t count = ir::element_count(slices_);
    const Ref end =
        indexer_.number(count, DType::i32, std::ranges::all_of(blocking_.sum.dimensions, &Dimension::is_fixed));
    builder_.loop(end.like(false), end, [&](Ref slice) {
      for (const int factor : {0, 1})
        boxes_[factor].put(values_of(held[factor]), steps_at(indexer_.variable_for(slice, {0, count - 1})));
      builder_.barrier();
      if (count > 1)
        builder_.branch(slice + 1 < end, [&] { fetch_into(held, indexer_.variable_for(slice + 1, {0, count - 1})); });
      multiply();
      if (count > 1) builder_.barrier();
      return slice + 1;
    });
    return values_of(sums_);
  }

 private:
  static std::vector<Element> values_of(std::span<const Register> registers) {
    std::vector<Element> values;
    for (const Register& held : registers) values.push_back(held.read());
    return values;
  }

  std::vector<Index> steps_at(const Index& slice) const {
    std::vector<Index> steps;
    for (const Position& position : grid_.positions) steps.push_back(position.step);
    std::ranges::copy(ir::unflatten(slice, slices_), std::back_inserter(steps));
    return steps;
  }

  void fetch_into(const std::array<std::vector<Register>, 2>& held, const Index& slice) {
    for (const int factor : {0, 1}) {
      const std::vector<Element> fetched = boxes_[factor].fetch(evaluator_, steps_at(slice));
      for (std::size_t n = 0; n < fetched.size(); ++n) held[factor][n].assign(fetched[n]);
    }
  }

  /// Loops over the terms of the slice that is staged, from its dimension `terms.size()` inward.
  void multiply(std::vector<Index> terms = {}) {
    if (terms.size() == slice_.size()) return add_term(terms);
    const std::int64_t count = slice_[terms.size()];
    const std::int64_t most = terms.size() + 1 == slice_.size() ? unrolled_terms : 1;
    const auto emit = [&](const Index& first, std::int64_t unrolled) {
      for (std::int64_t n = 0; n < unrolled; ++n) {
        terms.push_back(first + n);
        multiply(terms);
        terms.pop_back();
      }
    };
    const std::int64_t steps = count / most;
    builder_.loop(builder_.constant(false, DType::i32), builder_.constant(steps, DType::i32), [&](Ref step) {
      if (steps > 0) emit(indexer_.variable_for(step, {0, steps - 1}) * most, most);
      return step + 1;
    });
    emit(steps * most, count % most);
  }

  void add_term(std::span<const Index> term) {
    std::vector<std::vector<Index>> places = places_;
    for (std::vector<Index>& place : places) place.insert(place.end(), term.begin(), term.end());
    const std::vector<Ref> left = boxes_[0].read(places);
    const std::vector<Ref> right = boxes_[1].read(places);
    for (std::size_t n = 0; n < sums_.size(); ++n) sums_[n].assign({mul_add(left[n], right[n], sums_[n].read().real)});
  }

  ir::loop::Builder& builder_;
  Indexer& indexer_;
  Evaluator& evaluator_;
  const Blocking& blocking_;
  const Grid& grid_;
  std::array<StagedBox, 2> boxes_;
  Sizes slices_;                               ///< How many there are along each dimension of the sum.
  Sizes slice_;                                ///< The extents of one.
  std::vector<std::vector<Index>> places_{1};  ///< Of the tile's points in the block's box.
  std::vector<Register> sums_;
};

}  // namespace

std::vector<Element> staged_product(ir::loop::Builder& builder, Indexer& indexer, Evaluator& evaluator,
                                    const Blocking& blocking, const Grid& grid, const Target& target) {
  return SliceLoop(builder, indexer, evaluator, blocking, grid, target).run();
}

}  // namespace tensorc::compiler
