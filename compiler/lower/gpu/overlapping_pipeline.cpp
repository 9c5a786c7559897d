#include "compiler/lower/gpu/slices.hpp"
#include "compiler/lower/gpu/sweeping_pipeline.hpp"

namespace tensorc::compiler {
namespace {

using ir::tile::Dot;

class OverlappingPipeline final : public SweepingPipeline {
 public:
  using SweepingPipeline::SweepingPipeline;

  void start(const SweepStep& /*first*/, Ref exists) override {
    prepare(exists);
    has_former_ = builder_.declare(builder_.constant(false, DType::boolean));
    for (const Dot& dot : over_inner_) start_sums(block_, dot);
    builder_.branch(exists, [&] { multiply_next(false); });
  }

  void multiply(const SweepStep& /*step*/) override { acquire_loads(); }

  void accumulate(const Dot& dot, const SweepStep& /*step*/) override {
    if (dot.tile == over_columns_.front().tile) finish_former(dot);
    stage(dot);
  }

  void end_step() override {
    release_loads();
    release_factors();
    recall(second_);
    builder_.assign(has_former_, builder_.constant(true, DType::boolean));
    builder_.branch(
        has_next_, [&] { multiply_next(true); },
        [&] {
          const Products products = column_products();
          builder_.add(ir::loop::StartProducts{products});
          wait_for(products, 0);
          second_.release();
          // The compiler cannot tell that the sweep ends here, and would keep these through each step.
          for (const Dot& dot : over_inner_) start_sums(block_, dot);
        });
  }

 private:
  void multiply_next(bool with_columns) {
    first_.acquire();
    Products products;
    for (const Dot& dot : over_inner_) std::ranges::move(inner_products(dot), std::back_inserter(products));
    builder_.add(ir::loop::StartProducts{products});
    if (with_columns) builder_.add(ir::loop::StartProducts{column_products()});
    wait_for(products, with_columns ? 1 : 0);
    first_.release();
  }

  // The compiler would move the wait up. It cannot pass the wait for a phase, nor can what is pinned before that.
  void finish_former(const Dot& dot) {
    pin(dot.left, 1);
    recall(second_);
    const Feed former = second_;
    acquire_and_keep(second_);
    wait_for(column_products(), 0);
    former.release(builder_.read(has_former_));
  }

  ir::loop::VariableId has_former_ = 0;
};

}  // namespace

std::unique_ptr<Dots> overlapping_pipeline(TileBlock& block) { return std::make_unique<OverlappingPipeline>(block); }

}  // namespace tensorc::compiler
