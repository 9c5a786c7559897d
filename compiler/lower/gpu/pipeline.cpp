#include "compiler/lower/gpu/pipeline.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/lower/gpu/instructions.hpp"
#include "compiler/lower/gpu/pieces.hpp"
#include "compiler/lower/gpu/ring.hpp"
#include "compiler/lower/gpu/slices.hpp"
#include "compiler/lower/walk.hpp"
#include "ir/fail.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::loop::group_size;
using ir::loop::GroupProduct;
using ir::loop::VariableId;
using ir::tile::Dot;
using Products = std::vector<GroupProduct>;

constexpr int group_rows = 64;
constexpr int group_terms = 16;
/// The least that a producer needs.
constexpr int registers_for_boxes = 24;
constexpr int registers_for_copies = 56;

/// The registers of each thread: of a consumer, and of the producer.
std::pair<int, int> shares_of_registers(int consumers, int least_for_producer) {
  const int all = ir::loop::starting_registers((consumers + 1) * group_size) * (consumers + 1);
  const int each = std::min((all - least_for_producer) / consumers / 8 * 8, 256);
  return {each, all - consumers * each};
}

/// Whether the rows of a kernel have more columns, or fewer, from the first to the last.
bool is_triangular(const ir::tile::Kernel& kernel) {
  return kernel.parts == 1 &&
         std::ranges::count_if(kernel.tiles.bounds, [](const Index& bound) { return bound.uses(ir::tile::row); }) == 1;
}

/// What all pipelines share: the jobs of the threads, the way through the blocks, and the products of a group.
class Pipeline : public Dots {
 public:
  explicit Pipeline(TileBlock& block)
      : block_(block),
        builder_(block.builder),
        tiling_(block.tiling()),
        consumers_(tiling_.layout.threads() / group_size) {
    for (const Dot& dot : dots_of(block.kernel())) (dot.sums_columns() ? over_columns_ : over_inner_).push_back(dot);
  }

  Grid run(const Grid& whole, const std::function<void()>& consume) final {
    const ir::tile::Extents& extents = block_.kernel().extents;
    const std::int64_t row_tiles = ir::ceil_div(extents.rows, tiling_.rows());
    const int processors = block_.target().processors;
    // A long tile of rows and a short one take as long as any other such pair.
    const bool goes_in_pairs = is_triangular(block_.kernel()) && whole.blocks > processors;
    const std::int64_t units = goes_in_pairs ? extents.batch * ir::ceil_div(row_tiles, 2) : whole.blocks;
    const std::int64_t blocks = std::min<std::int64_t>(units, processors);
    const auto number = [&](std::int64_t value) {
      return block_.indexer.number(value, block_.indexer.scalar_type(whole.blocks + processors), false);
    };
    const Ref end = number(units);
    const Ref stride = number(blocks);
    const auto for_each_block = [&](const std::function<void()>& visit) {
      builder_.loop(cast(builder_.block(), end.element()), end, [&](Ref unit) {
        if (goes_in_pairs) {
          visit_pair(unit, number(row_tiles), visit);
        } else {
          block_.move_to(unit);
          visit();
        }
        return unit + stride;
      });
    };

    // The exchange shows the compiler that a subgroup's threads agree.
    const Ref group = builder_.exchange(builder_.thread() >> std::countr_zero(unsigned{group_size}),
                                        builder_.constant(false, DType::i32));
    const Index member = block_.indexer.variable_for(builder_.thread() & (group_size - 1), {0, group_size - 1});
    const bool takes_only_boxes = std::ranges::all_of(rings_, &Ring::takes_only_boxes);
    const std::pair<int, int> registers =
        shares_of_registers(consumers_, takes_only_boxes ? registers_for_boxes : registers_for_copies);
    const auto take_job = [&](bool is_producer) {
      if (consumers_ > 1)
        builder_.add(ir::loop::SetRegisters{is_producer ? registers.second : registers.first, !is_producer});
      for (Ring& ring : rings_) ring.rewind(is_producer);
    };
    builder_.branch(
        group < group.like(std::int64_t{consumers_}),
        [&] {
          take_job(false);
          consumer_ = block_.indexer.variable_for(group, {0, consumers_ - 1});
          block_.set_thread(consumer_ * group_size + member);

          for_each_block(consume);
        },
        [&] {
          take_job(true);
          block_.set_thread(member);
          const Ref has_work = takes_only_boxes ? block_.indexer.test(ir::loop::subgroup_size - 1 - member) : Ref{};
          builder_.branch(has_work, [&] { for_each_block([&] { produce(); }); });
        });
    return {whole.threads + group_size, blocks};
  }

 protected:
  /// Fills the rings with all that the block at hand takes from them, in the same order.
  virtual void produce() = 0;

  std::vector<StagedMatrix> factors_of(const std::vector<Dot>& dots, std::initializer_list<int> sides) const {
    std::vector<StagedMatrix> factors;
    for (const int side : sides) {
      for (const Dot& dot : dots) factors.push_back(StagedMatrix::factor(dot, side, tiling_));
    }
    return factors;
  }

  /// Null if it would hold nothing.
  Ring* add_ring(const std::string& name, const std::vector<StagedMatrix>& matrices, int slots) {
    return matrices.empty() ? nullptr : &rings_.emplace_back(block_, name, matrices, slots);
  }

  int bands() const { return block_.own_rows() / 2; }

  /// The variables of a tile for one of a group's bands of 64 rows, in the order of a product's sums.
  std::vector<VariableId> sums_of(const ir::tile::Tile& tile, int band) const {
    std::vector<VariableId> sums;
    for (int n = 0; n < 2 * block_.own_across(tile); ++n)
      sums.push_back(block_.variable_of(tile, {2 * band + n % 2, n / 2}));
    return sums;
  }

  /// Adds the products of a dot over `inner`, on a slice or on its whole width. The first one `adds` to the sums or
  /// not.
  void add_products(Products& products, const Dot& dot, const std::function<std::vector<VariableId>(int band)>& sums,
                    const StagedFactor& left, const StagedFactor& right, bool adds) const {
    const std::int64_t terms = tiling_.left == Tiling::Left::sliced ? tiling_.depth : tiling_.padded(dot.width());
    for (int term = 0; term < terms; term += group_terms) {
      for (int band = 0; band < bands(); ++band) {
        const Index row = (consumer_ * bands() + band) * group_rows;
        products.push_back({sums(band), left.matrix.operand_at(left.slot, {row, term}, true),
                            right.matrix.operand_at(right.slot, {0, term}, true), adds || term > 0});
      }
    }
  }

  /// All dots over `inner`, into their tiles.
  Products inner_products(const Ring& lefts, const Index& left_slot, const Ring& rights, const Index& right_slot,
                          bool adds) const {
    Products products;
    for (const Dot& dot : over_inner_) {
      add_products(
          products, dot, [&](int band) { return sums_of(dot.tile, band); },
          {*lefts.factors().find(dot.left), left_slot}, {*rights.factors().find(dot.right), right_slot}, adds);
    }
    return products;
  }

  /// Waits for all batches but the newest `pending`, and for the variables of these products.
  void wait_for(const Products& products, int pending) {
    std::vector<VariableId> variables;
    for (const GroupProduct& product : products) {
      variables.insert(variables.end(), product.sums.begin(), product.sums.end());
      if (const auto* words = std::get_if<std::vector<VariableId>>(&product.left))
        variables.insert(variables.end(), words->begin(), words->end());
    }
    std::ranges::sort(variables);
    variables.erase(std::ranges::unique(variables).begin(), variables.end());
    builder_.add(ir::loop::WaitProducts{pending, std::move(variables)});
  }

  TileBlock& block_;
  ir::loop::Builder& builder_;
  const Tiling& tiling_;
  int consumers_;
  Index consumer_;
  std::vector<Dot> over_inner_;
  std::vector<Dot> over_columns_;

 private:
  void visit_pair(Ref unit, Ref row_tiles, const std::function<void()>& visit) {
    const Ref pairs = (row_tiles + 1) >> 1;
    const Ref item = unit / pairs;
    const Ref first = unit - item * pairs;
    const Ref last = row_tiles - first + -1;
    builder_.loop(first, last + 1, [&](Ref tile) {
      block_.move_to(item * row_tiles + tile);
      visit();
      return select(tile < last, last, tile + 1);
    });
  }

  std::deque<Ring> rings_;
};

/// Both factors of each dot come in slices, through one ring.
class SlicedPipeline final : public Pipeline {
 public:
  explicit SlicedPipeline(TileBlock& block)
      : Pipeline(block),
        ring_(*add_ring("slices", factors_of(multiplied(), {ir::tile::row, ir::tile::column}), tiling_.stages)) {}

  void start(const SweepStep& /*first*/, Ref /*exists*/) override {}
  void look_ahead(const std::optional<SweepStep>& /*next*/, Ref /*exists*/) override {}
  void accumulate(const Dot& /*dot*/, const SweepStep& /*step*/) override {
    bug("a pipeline of slices has no dots over the columns");
  }

  void multiply(const SweepStep& step) override {
    for (const Dot& dot : over_inner_) start_sums(block_, dot);
    const Slices slices(block_, over_inner_.front(), step);
    if (!tiling_.in_pieces) return multiply_halves(slices);
    multiply_pieces(slices);
    for (const Dot& dot : over_inner_) finish_pieces(block_, dot, step, slices);
  }

 private:
  /// The dots that the tensor cores take.
  std::vector<Dot> multiplied() const {
    if (!tiling_.in_pieces) return over_inner_;
    std::vector<Dot> dots;
    for (const Dot& dot : over_inner_) std::ranges::copy(dots_of_pieces(dot), std::back_inserter(dots));
    return dots;
  }

  // While one consumer adds up, the other has the tensor cores.
  void multiply_pieces(const Slices& slices) {
    builder_.loop(slices.begin, slices.end, [&](Ref slice) {
      const Index slot = ring_.acquire();
      add_apart(slot, false);
      add_apart(slot, true);
      return slice + 1;
    });
  }

  /// Sums a slice of the products of the leading pieces, or of all others, and adds that to the tiles.
  void add_apart(const Index& slot, bool is_leading) {
    Products products;
    std::vector<std::pair<VariableId, VariableId>> totals_and_parts;
    for (const Dot& dot : over_inner_) {
      std::vector<std::vector<VariableId>> parts(bands());
      for (int band = 0; band < bands(); ++band) {
        for (const VariableId total : sums_of(dot.tile, band)) {
          parts[band].push_back(builder_.declare(builder_.constant(0.0, DType::f32, block_.lanes_in(dot.tile))));
          totals_and_parts.emplace_back(total, parts[band].back());
        }
      }
      const std::vector<Dot> all = dots_of_pieces(dot);
      bool adds = false;
      for (const Dot& piece : is_leading ? std::span(all).last(1) : std::span(all).first(all.size() - 1)) {
        add_products(
            products, piece, [&](int band) { return parts[band]; }, {*ring_.factors().find(piece.left), slot},
            {*ring_.factors().find(piece.right), slot}, std::exchange(adds, true));
      }
    }
    builder_.add(ir::loop::StartProducts{products});
    wait_for(products, 0);
    if (is_leading) ring_.release(slot);
    for (const auto& [total, part] : totals_and_parts)
      builder_.assign(total, builder_.read(total) + builder_.read(part));
    // Or else the compiler would put the additions off, and need registers for both parts.
    std::vector<VariableId> totals;
    for (const auto& [total, part] : totals_and_parts) totals.push_back(total);
    builder_.add(ir::loop::WaitProducts{0, totals});
  }

  // A slice is given back once the products of the next one have started.
  void multiply_halves(const Slices& slices) {
    const VariableId used = builder_.declare(builder_.constant(std::int64_t{0}, DType::i32));
    const auto release = [&](Ref is_held) {
      ring_.release(block_.indexer.variable_for(builder_.read(used), {0, tiling_.stages - 1}), is_held);
    };
    Products products;
    builder_.loop(slices.begin, slices.end, [&](Ref slice) {
      const Index slot = ring_.acquire();
      products = inner_products(ring_, slot, ring_, slot, true);
      builder_.add(ir::loop::StartProducts{products});
      wait_for({}, 1);
      release(slices.begin < slice);
      builder_.assign(used, block_.indexer.evaluate_fixed(slot));
      return slice + 1;
    });
    wait_for(products, 0);
    release({});
  }

  void produce() override {
    TileWalk walk(block_, block_.kernel());
    builder_.loop(walk.first(), walk.end(), [&](Ref tile) {
      const SweepStep step = walk.step(tile, false);
      const Slices slices(block_, over_inner_.front(), step);
      builder_.loop(slices.begin, slices.end, [&](Ref slice) {
        ring_.produce(step.first_column, slices.first_term(block_, slice));
        return slice + 1;
      });
      return walk.after(tile);
    });
  }

  Ring& ring_;
};

/// The left factors last through the sweep. A step's dots over `inner` go with the dots over the columns of the step
/// before it.
class WholeWidthPipeline final : public Pipeline {
 public:
  explicit WholeWidthPipeline(TileBlock& block)
      : Pipeline(block),
        queries_(add_ring("left", factors_of(over_inner_, {ir::tile::row}), tiling_.left_stages)),
        keys_(add_ring("right", factors_of(over_inner_, {ir::tile::column}), tiling_.stages)),
        values_(add_ring("summed", factors_of(over_columns_, {ir::tile::column}), tiling_.stages)),
        loads_(tiling_.stages_reads ? swept_loads(block.kernel()) : std::vector<ir::Scalar>{}) {
    std::vector<StagedMatrix> matrices;
    for (const ir::Scalar& load : loads_) matrices.push_back(as_matrix(load));
    loaded_ = add_ring("loaded", matrices, tiling_.stages);
  }

  void start(const SweepStep& /*first*/, Ref exists) override {
    for (const Dot& dot : over_columns_) {
      std::vector<VariableId>& words = words_[dot.left];
      while (std::ssize(words) < std::int64_t{block_.own_rows()} * block_.own_across(dot.left))
        words.push_back(builder_.declare(builder_.constant(false, DType::u32)));
    }
    values_slot_ = builder_.declare(builder_.constant(std::int64_t{-1}, DType::i32));
    if (over_inner_.empty()) return;
    for (const Dot& dot : over_inner_) start_sums(block_, dot);
    const VariableId slot = builder_.declare(builder_.constant(false, DType::i32));
    builder_.branch(exists, [&] {
      query_slot_ = queries_->acquire();
      builder_.assign(slot, block_.indexer.evaluate_fixed(query_slot_));
      multiply_by(true, false);
    });
    query_slot_ = block_.indexer.variable_for(builder_.read(slot), {0, tiling_.left_stages - 1});
  }

  void multiply(const SweepStep& /*step*/) override {
    if (loaded_ == nullptr) return;
    loaded_slot_ = loaded_->acquire(false);
    block_.read_through(loads_, std::bind_front(&WholeWidthPipeline::staged_element, this));
  }

  void look_ahead(const std::optional<SweepStep>& /*next*/, Ref exists) override { has_next_ = exists; }

  void accumulate(const Dot& dot, const SweepStep& /*step*/) override {
    if (overlaps() && dot.tile == over_columns_.front().tile) finish_values(dot);
    rescale(block_, dot);
    const std::vector<VariableId>& words = words_.at(dot.left);
    const int rows = block_.own_rows();
    for (int n = 0; n < std::ssize(words); ++n) builder_.assign(words[n], left_pair(block_, dot, {n % rows, n / rows}));
  }

  void end_step() override {
    if (loaded_ != nullptr) loaded_->release(loaded_slot_);
    if (over_inner_.empty()) return multiply_by(false, true);
    builder_.branch(
        has_next_, [&] { multiply_by(true, !over_columns_.empty()); },
        [&] {
          queries_->release(query_slot_);
          if (!over_columns_.empty()) multiply_by(false, true);
          // The compiler cannot tell that the sweep ends here, and would keep these through each step.
          for (const Dot& dot : over_inner_) start_sums(block_, dot);
        });
  }

 private:
  /// Whether the products over the columns go on while the next step computes its left factors. That gains where those
  /// wait for a maximum, and four consumers have enough to do without it.
  bool overlaps() const {
    return consumers_ < 4 && !over_inner_.empty() &&
           std::ranges::any_of(over_columns_, [](const Dot& dot) { return dot.scale.has_value(); });
  }

  // The compiler would move the wait up. It cannot pass the wait for a phase, nor can what is pinned before that.
  void finish_values(const Dot& dot) {
    std::vector<VariableId> terms;
    const int rows = block_.own_rows();
    for (int n = 0; n < rows * block_.own_across(dot.left); ++n)
      terms.push_back(builder_.declare(block_.read(dot.left, {n % rows, n / rows})));
    builder_.add(ir::loop::WaitProducts{1, terms});
    for (int n = 0; n < std::ssize(terms); ++n) block_.write(dot.left, {n % rows, n / rows}, builder_.read(terms[n]));
    const Ref former = builder_.read(values_slot_);
    builder_.assign(values_slot_, block_.indexer.evaluate_fixed(values_->acquire()));
    wait_for(column_products(0), 0);
    values_->release(as_slot(former), former.like(false) <= former);
  }

  Index as_slot(Ref number) const { return block_.indexer.variable_for(number, {0, tiling_.stages - 1}); }

  StagedMatrix as_matrix(const ir::Scalar& load) const {
    return StagedMatrix::read(load, block_.kernel().extents, tiling_);
  }

  Element staged_element(const ir::Scalar& load, const TileSlot& slot) const {
    const SharedMatrix& matrix = *loaded_->factors().find(as_matrix(load).value);
    ElementReader reader(builder_, {matrix, loaded_slot_});
    const Index row = load.uses(ir::tile::row) ? tiling_.layout.rows.coordinate(slot.row, block_.thread(), 0) : 0;
    const auto lane = [&](int n) {
      return reader
          .at({row, tiling_.layout.across.coordinate(slot.across, block_.thread(), n)},
              matrix.runs_along_inner() ? 2 : 1)
          .real;
    };
    const Ref pair = concat(std::array{lane(0), lane(1)});
    return {load.dtype() == DType::boolean ? cast(pair, DType::boolean) : pair};
  }

  void produce() override {
    TileWalk walk(block_, block_.kernel());
    const auto fill = [&](Ring* ring, Ref tile) {
      if (ring != nullptr) ring->produce(walk.step(tile, false).first_column, 0);
    };
    const Ref first = walk.first();
    builder_.branch(first < walk.end(), [&] {
      fill(keys_, first);
      fill(queries_, first);
    });
    builder_.loop(first, walk.end(), [&](Ref tile) {
      const Ref next = walk.after(tile);
      if (loaded_ != nullptr) loaded_->produce(0, walk.step(tile, false).first_column);
      builder_.branch(next < walk.end(), [&] { fill(keys_, next); });
      fill(values_, tile);
      return next;
    });
  }

  Products column_products(const Index& slot) const {
    Products products;
    const int rows = block_.own_rows();
    for (const Dot& dot : over_columns_) {
      const std::vector<VariableId>& all = words_.at(dot.left);
      for (int term = 0; term < tiling_.columns; term += group_terms) {
        for (int band = 0; band < bands(); ++band) {
          const int first = term / ir::loop::matrix_side * rows + 2 * band;
          products.push_back({sums_of(dot.tile, band),
                              std::vector{all[first], all[first + 1], all[first + rows], all[first + rows + 1]},
                              values_->factors().find(dot.right)->operand_at(slot, {term, 0}, false), true});
        }
      }
    }
    return products;
  }

  /// Multiplies by the next slot of either ring, or of both.
  void multiply_by(bool with_keys, bool with_values) {
    std::vector<std::tuple<Ring*, Index, Products>> batches;
    if (with_keys) {
      const Index slot = keys_->acquire();
      batches.emplace_back(keys_, slot, inner_products(*queries_, query_slot_, *keys_, slot, false));
    }
    if (with_values) {
      const Index slot = overlaps() ? as_slot(builder_.read(values_slot_)) : values_->acquire();
      batches.emplace_back(values_, slot, column_products(slot));
    }

    for (const auto& [ring, slot, products] : batches) builder_.add(ir::loop::StartProducts{products});
    auto pending = static_cast<int>(batches.size());
    for (const auto& [ring, slot, products] : batches) {
      if (ring == values_ && with_keys && overlaps()) return;
      wait_for(products, --pending);
      ring->release(slot);
    }
  }

  Ring* queries_;
  Ring* keys_;
  Ring* values_;
  std::vector<ir::Scalar> loads_;
  Ring* loaded_ = nullptr;
  Index query_slot_;
  Index loaded_slot_;
  VariableId values_slot_ = 0;  ///< If products overlap, the one that was acquired last; -1 before the first.
  Ref has_next_;
  ir::NodeMap<ir::Scalar, std::vector<VariableId>> words_;  ///< The left factors of the dots over the columns.
};

}  // namespace

std::vector<ir::Scalar> swept_loads(const ir::tile::Kernel& kernel) {
  std::vector<ir::Scalar> loads;
  for (const ir::tile::Statement& statement : kernel.sweep) {
    if (std::holds_alternative<Dot>(statement)) continue;
    for (const ir::Scalar& node : ir::nodes_of(sources_of(statement).back())) {
      if (node.op() == ir::Op::load && !ir::tile::is_tile(node) && node.uses(ir::tile::column) &&
          !ir::is_complex(node.dtype()) && reads_stay_inside(node, kernel.extents.domain(1)) &&
          std::ranges::count(loads, node) == 0)
        loads.push_back(node);
    }
  }
  return loads;
}

int consumer_registers(int consumers) { return shares_of_registers(consumers, registers_for_boxes).first; }

std::unique_ptr<Dots> pipelined_dots(TileBlock& block) {
  if (block.tiling().left == Tiling::Left::sliced) return std::make_unique<SlicedPipeline>(block);
  return std::make_unique<WholeWidthPipeline>(block);
}

}  // namespace tensorc::compiler
