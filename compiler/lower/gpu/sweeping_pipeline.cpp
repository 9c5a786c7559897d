#include <algorithm>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/lower/gpu/instructions.hpp"
#include "compiler/lower/gpu/pipeline.hpp"
#include "compiler/lower/gpu/slices.hpp"
#include "compiler/lower/walk.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::loop::VariableId;
using ir::tile::Dot;

class SweepingPipeline final : public Pipeline {
 public:
  explicit SweepingPipeline(TileBlock& block)
      : Pipeline(block),
        queries_(add_ring("left", factors_of(over_inner_, {ir::tile::row}), tiling_.left_stages)),
        keys_(add_ring("right", factors_of(over_inner_, {ir::tile::column}), tiling_.stages)),
        values_(add_ring("summed", factors_of(over_columns_, {ir::tile::column}), tiling_.stages)),
        loads_(tiling_.stages_reads ? swept_loads(block.kernel()) : std::vector<ir::Scalar>{}) {
    std::vector<StagedMatrix> matrices;
    for (const ir::Scalar& load : loads_) matrices.push_back(as_matrix(load));
    loaded_ = add_ring("loaded", matrices, tiling_.stages, Ring::Readers::loads);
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
    loaded_slot_ = loaded_->acquire();
    block_.read_through(loads_, std::bind_front(&SweepingPipeline::staged_element, this));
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
    for (const Dot& dot : over_columns_) {
      auto words = words_.at(dot.left).begin();
      for (int term = 0; term < tiling_.columns; term += group_terms, words += 4) {
        products.push_back({sums_of(dot.tile), Variables(words, words + 4),
                            values_->factors().find(dot.right)->operand_at(slot, {term, 0}, false), true});
      }
    }
    return products;
  }

  /// Multiplies by the next slot of either ring, or of both.
  void multiply_by(bool with_keys, bool with_values) {
    std::vector<std::tuple<Ring*, Index, Products>> batches;
    if (with_keys) {
      const Index slot = keys_->acquire();
      batches.emplace_back(keys_, slot, inner_products({*queries_, query_slot_}, {*keys_, slot}, false));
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

std::unique_ptr<Dots> sweeping_pipeline(TileBlock& block) { return std::make_unique<SweepingPipeline>(block); }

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

}  // namespace tensorc::compiler
