#include <algorithm>

#include "compiler/lower/gpu/slices.hpp"
#include "compiler/lower/gpu/sweeping_pipeline.hpp"

namespace tensorc::compiler {
namespace {

using ir::tile::Dot;

/// Lets the consumers go one after another, round and round. Each has a barrier, whose phase the one before it ends.
class Turns {
 public:
  Turns(TileBlock& block, int consumers) : block_(block), builder_(block.builder), consumers_(consumers) {
    barriers_ = builder_.add_buffer({.name = "turns",
                                     .element = DType::u64,
                                     .space = ir::loop::Buffer::Space::shared,
                                     .size = consumers,
                                     .arrivals = ir::loop::group_size / ir::loop::subgroup_size});
  }

  /// The first consumer starts a round ahead, so that it finds its turn come.
  void begin(const ir::Index& consumer) {
    consumer_ = consumer;
    const Ref number = block_.indexer.evaluate_fixed(consumer);
    parity_ = builder_.declare(cast(equal(number, number.like(false)), DType::i32));
  }

  void await() {
    const Ref parity = builder_.read(parity_);
    builder_.add(ir::loop::AwaitPhase{{barriers_, block_.indexer.evaluate_fixed(consumer_).id}, parity.id});
    builder_.assign(parity_, parity ^ parity.like(true));
  }

  void pass() {
    Indexer& indexer = block_.indexer;
    const Ref is_leader = indexer.test(-floor_mod(block_.thread(), ir::loop::subgroup_size));
    builder_.add(
        ir::loop::Arrive{{barriers_, indexer.evaluate_fixed(floor_mod(consumer_ + 1, consumers_)).id, is_leader.id}});
  }

 private:
  TileBlock& block_;
  ir::loop::Builder& builder_;
  int consumers_;
  ir::loop::BufferId barriers_;
  ir::Index consumer_;
  ir::loop::VariableId parity_ = 0;
};

class AlternatingPipeline final : public SweepingPipeline {
 public:
  explicit AlternatingPipeline(TileBlock& block) : SweepingPipeline(block) {
    if (tiling_.takes_turns) turns_.emplace(block, consumers_);
  }

  void start(const SweepStep& /*first*/, Ref exists) override {
    prepare(exists);
    has_swept_ = builder_.declare(builder_.constant(false, DType::boolean));
  }

  // The products over the columns are those of the step before.
  void multiply(const SweepStep& /*step*/) override {
    for (const Dot& dot : over_inner_) start_sums(block_, dot);
    has_former_ = builder_.read(has_swept_);
    builder_.assign(has_swept_, builder_.constant(true, DType::boolean));
    if (second_.ring != nullptr) builder_.branch(has_former_, [&] { acquire_and_keep(second_); });
    recall(second_);
    recall(shared_);
    former_ = shared_;
    sums_ = column_products();
    first_.acquire();
    acquire_and_keep(shared_);

    // Where registers are short, the last dot over `inner` gets those of the left factors.
    const auto count = static_cast<int>(over_inner_.size());
    const int before_wait = tiling_.joins_products ? count : count - 1;
    in_turn([&] {
      if (!sums_come_last()) start_column_products();
      start_inner_products(0, before_wait);
      if (before_wait < count) wait_for(sums_, before_wait);
      start_inner_products(before_wait, count);
      if (sums_come_last()) start_column_products();
    });
    acquire_loads();
    if (sums_come_last()) return;
    if (!sums_.empty() && before_wait == count) wait_for(sums_, count);
    release_former();
  }

  bool finishes_lazily() const override { return true; }

  void finish(const Dot& dot, std::span<const ir::tile::Tile> computed) override {
    const auto pending = static_cast<int>(over_inner_.end() - std::ranges::find(over_inner_, dot.tile, &Dot::tile)) - 1;
    for (const ir::tile::Tile& tile : computed) pin(tile, pending + 1);
    Variables variables = sums_of(dot.tile);
    if (pending == 0) std::ranges::copy(held_words(), std::back_inserter(variables));
    builder_.add(ir::loop::WaitProducts{pending + (sums_come_last() ? 1 : 0), std::move(variables)});
    if (pending > 0) return;
    first_.release();
    release_factors();
  }

  void accumulate(const Dot& dot, const SweepStep& /*step*/) override {
    if (sums_come_last() && dot.tile == over_columns_.front().tile) {
      pin(dot.left, 1);
      wait_for(sums_, 0);
      release_former();
    }
    stage(dot);
  }

  void end_step() override { release_loads(); }

 private:
  /// With only one dot over `inner`, the maps go on beside the products over the columns instead.
  bool sums_come_last() const { return over_inner_.size() == 1 && !over_columns_.empty() && tiling_.joins_products; }

  // The first step has an empty batch, so that all count theirs alike.
  void start_column_products() {
    if (sums_.empty()) return;
    builder_.branch(
        has_former_, [&] { builder_.add(ir::loop::StartProducts{sums_}); },
        [&] {
          if (sums_come_last()) builder_.add(ir::loop::StartProducts{});
        });
  }

  void start_inner_products(int begin, int end) {
    for (int n = begin; n < end; ++n) builder_.add(ir::loop::StartProducts{inner_products(over_inner_[n])});
  }

  void release_former() {
    second_.release(has_former_);
    former_.release(has_former_);
  }

  void begin_consumer() override {
    if (turns_) turns_->begin(consumer_);
  }

  void in_turn(const std::function<void()>& start_products) {
    if (turns_) turns_->await();
    start_products();
    if (turns_) turns_->pass();
  }

  void idle() override {
    in_turn([] {});
  }

  void finish_sweep(Ref has_swept) override {
    if (over_columns_.empty()) return;
    const auto sum_last = [&] {
      second_.acquire();
      recall(shared_);
      const Products sums = column_products();
      in_turn([&] { builder_.add(ir::loop::StartProducts{sums}); });
      wait_for(sums, 0);
      second_.release();
      shared_.release();
    };
    builder_.branch(has_swept, sum_last, [&] { idle(); });
  }

  std::optional<Turns> turns_;
  ir::loop::VariableId has_swept_ = 0;
  /// Of the step at hand: whether there was one before, its slot of the shared factors, and its products.
  Ref has_former_;
  Feed former_;
  Products sums_;
};

}  // namespace

std::unique_ptr<Dots> alternating_pipeline(TileBlock& block) { return std::make_unique<AlternatingPipeline>(block); }

}  // namespace tensorc::compiler
