#include <algorithm>
#include <utility>

#include "compiler/lower/gpu/pieces.hpp"
#include "compiler/lower/gpu/pipeline.hpp"
#include "compiler/lower/gpu/slices.hpp"
#include "compiler/lower/walk.hpp"
#include "ir/fail.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::loop::VariableId;
using ir::tile::Dot;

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
    Variables totals;
    Variables parts;
    for (const Dot& dot : over_inner_) {
      Variables own = sums_of(dot.tile);
      totals.insert(totals.end(), own.begin(), own.end());
      for (VariableId& part : own)
        part = builder_.declare(builder_.constant(0.0, DType::f32, block_.lanes_in(dot.tile)));
      parts.insert(parts.end(), own.begin(), own.end());
      const std::vector<Dot> all = dots_of_pieces(dot);
      bool adds = false;
      for (const Dot& piece : is_leading ? std::span(all).last(1) : std::span(all).first(all.size() - 1))
        append_products(products, piece, own, {ring_, slot}, {ring_, slot}, std::exchange(adds, true));
    }
    builder_.add(ir::loop::StartProducts{products});
    wait_for(products, 0);
    if (is_leading) ring_.release(slot);
    for (std::size_t n = 0; n < totals.size(); ++n)
      builder_.assign(totals[n], builder_.read(totals[n]) + builder_.read(parts[n]));
    // Or else the compiler would put the additions off, and need registers for both parts.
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
      products.clear();
      for (const Dot& dot : over_inner_)
        append_products(products, dot, sums_of(dot.tile), {ring_, slot}, {ring_, slot}, true);
      builder_.add(ir::loop::StartProducts{products});
      wait_for({}, 1);
      release(slices.begin < slice);
      builder_.assign(used, block_.indexer.evaluate_fixed(slot));
      return slice + 1;
    });
    wait_for(products, 0);
    release({});
  }

  void produce(std::span<Ring* const> /*rings*/) override {
    const TileWalk walk(block_);
    builder_.loop(walk.first(), walk.end(), [&](Ref tile) {
      const SweepStep step = walk.go_to(tile);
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

}  // namespace

std::unique_ptr<Dots> sliced_pipeline(TileBlock& block) { return std::make_unique<SlicedPipeline>(block); }

}  // namespace tensorc::compiler
