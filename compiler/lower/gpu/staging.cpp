#include "compiler/lower/gpu/staging.hpp"

#include <algorithm>
#include <deque>

#include <fmt/format.h>

#include "compiler/lower/gpu/instructions.hpp"
#include "compiler/lower/gpu/slices.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::tile::Dot;

/// The copies of a slice are spread over the first half of the products of an earlier one.
constexpr double copies_ahead = 2;

class StagedDots final : public Dots {
 public:
  explicit StagedDots(TileBlock& block) : block_(block), builder_(block.builder), tiling_(block.tiling()) {
    for (const Dot& dot : dots_of(block.kernel())) {
      Group& group = dot.sums_columns() ? over_columns_ : group_for(dot);
      const std::string name = dot.sums_columns() ? "" : fmt::format("{}_", over_inner_.size());
      const int slots = dot.sums_columns() ? 1 : tiling_.stages;
      if (!dot.sums_columns() && tiling_.left != Tiling::Left::held)
        group.lefts.add(block, "left" + name, StagedMatrix::factor(dot, ir::tile::row, tiling_), slots);
      group.rights.add(block, "right" + name, StagedMatrix::factor(dot, ir::tile::column, tiling_), slots);
      group.dots.push_back(dot);
    }
  }

  void start(const SweepStep& first, Ref exists) override {
    builder_.branch(exists, [&] {
      for (Group& group : over_inner_) {
        if (!is_sliced()) fill(group.lefts, {first_row(), 0});
      }
      start_step(first);
    });
    for (const Group& group : over_inner_) {
      for (const Dot& dot : group.dots) {
        if (tiling_.left == Tiling::Left::held) block_.hold(dot.left);
      }
    }
  }

  void multiply(const SweepStep& step) override {
    if (!is_sliced() || !over_columns_.dots.empty()) {
      wait(0);
      fill(over_columns_.rights, {step.first_column, 0});
      commit();
    }
    for (Group& group : over_inner_) {
      if (is_sliced()) {
        multiply_in_slices(group, step);
      } else {
        for (const Dot& dot : group.dots) lower(group, dot, 0, tiling_.padded(dot.width()), false);
      }
    }
  }

  void look_ahead(const std::optional<SweepStep>& next, Ref exists) override {
    if (next || !over_columns_.dots.empty()) wait(0);
    if (next) builder_.branch(exists, [&] { start_step(*next); });
  }

  void accumulate(const Dot& dot, const SweepStep& /*step*/) override {
    lower(over_columns_, dot, 0, tiling_.columns, true);
  }

 private:
  /// Dots whose factors are copied together. Slices go together only if their sums have the same terms.
  struct Group {
    std::vector<Dot> dots;
    SharedFactors lefts;
    SharedFactors rights;
  };

  bool is_sliced() const { return tiling_.left == Tiling::Left::sliced; }
  Index first_row() const { return block_.row_tile() * tiling_.rows(); }

  Group& group_for(const Dot& dot) {
    const auto found =
        std::ranges::find_if(over_inner_, [&](const Group& group) { return share_slices(group.dots.front(), dot); });
    return found != over_inner_.end() ? *found : over_inner_.emplace_back();
  }

  /// Fills the only slot of some matrices.
  void fill(SharedFactors& matrices, const MatrixPoint& corner) {
    Filling filling(builder_);
    for (SharedMatrix& matrix : matrices) matrix.fill(filling, 0, corner);
    filling.finish();
  }

  void commit() {
    if (block_.target().has_async_copies) builder_.commit_copies();
  }

  /// Until all but the newest groups of copies have arrived, and all threads are done with what the next ones replace.
  void wait(int pending) {
    if (block_.target().has_async_copies) builder_.wait_copies(pending);
    builder_.barrier();
  }

  /// Starts the copies that a step begins with.
  void start_step(const SweepStep& step) {
    for (Group& group : over_inner_) {
      if (!is_sliced()) fill(group.rights, {step.first_column, 0});
      if (!is_sliced()) continue;
      const Slices slices(block_, group.dots.front(), step);
      for (int slot = 0; slot + 1 < tiling_.stages; ++slot) {
        fill_slice(group, step, slices, slices.begin + slot, slot).finish();
        commit();
      }
    }
    if (!is_sliced()) commit();
  }

  /// A slice after the last one is not wanted, and reads no further than that one.
  Filling fill_slice(Group& group, const SweepStep& step, const Slices& slices, Ref slice, const Index& slot) {
    const Ref end = slices.end;
    const Index inner = slices.first_term(block_, apply(ir::loop::Opcode::min, slice, end + -1));
    Filling filling(builder_);
    for (SharedMatrix& matrix : group.lefts) matrix.fill(filling, slot, {first_row(), inner}, slice < end);
    for (SharedMatrix& matrix : group.rights) matrix.fill(filling, slot, {step.first_column, inner}, slice < end);
    return filling;
  }

  void multiply_in_slices(Group& group, const SweepStep& step) {
    for (const Dot& dot : group.dots) start_sums(block_, dot);
    const int stages = tiling_.stages;
    const Slices slices(block_, group.dots.front(), step);
    // The slot that is refilled is the one that the turn before has used.
    const ir::loop::VariableId used = builder_.declare(builder_.constant(std::int64_t{stages - 1}, DType::i32));
    builder_.loop(slices.begin, slices.end, [&](Ref slice) {
      const Ref former = builder_.read(used);
      const Ref current = select(equal(former, former.like(std::int64_t{stages - 1})), former.like(false), former + 1);
      builder_.assign(used, current);
      const auto as_slot = [&](Ref number) { return block_.indexer.variable_for(number, {0, stages - 1}); };
      wait(stages - 2);
      Filling filling = fill_slice(group, step, slices, slice + (stages - 1), as_slot(former));
      const Index slot = as_slot(current);
      for (const Dot& dot : group.dots)
        lower(group, dot, slot, tiling_.depth, true, [&](double share) { filling.start(copies_ahead * share); });
      filling.finish();
      commit();
      return slice + 1;
    });
  }

  void lower(
      const Group& group, const Dot& dot, const Index& slot, std::int64_t terms, bool adds,
      std::function<void(double)> progress = [](double) {}) {
    StagedDot staged{dot,  std::nullopt,       {*group.rights.find(dot.right), slot}, static_cast<int>(terms),
                     adds, std::move(progress)};
    if (const SharedMatrix* left = group.lefts.find(dot.left)) staged.left.emplace(SharedFactor{*left, slot});
    (tiling_.instruction == Tiling::Instruction::mma ? lower_by_mma : lower_by_fma)(block_, staged);
  }

  TileBlock& block_;
  ir::loop::Builder& builder_;
  const Tiling& tiling_;
  std::deque<Group> over_inner_;
  Group over_columns_;
};

}  // namespace

std::unique_ptr<Dots> staged_dots(TileBlock& block) { return std::make_unique<StagedDots>(block); }

}  // namespace tensorc::compiler
