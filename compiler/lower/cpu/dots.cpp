#include "compiler/lower/cpu/dots.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::tile::Dot;

class VectorDots final : public Dots {
 public:
  explicit VectorDots(TileBlock& block) : block_(block), builder_(block.builder), rows_(block.own_rows()) {}

  void start(const SweepStep& /*first*/, Ref /*exists*/) override {
    for (const Dot& dot : dots_of(block_.kernel())) {
      if (!dot.sums_columns()) block_.hold(dot.left);
    }
  }

  void multiply(const SweepStep& step) override {
    for (const Dot& dot : dots_of(block_.kernel())) {
      if (!dot.sums_columns()) accumulate(dot, step);
    }
  }

  void look_ahead(const std::optional<SweepStep>& /*next*/, Ref /*exists*/) override {}

  void accumulate(const Dot& dot, const SweepStep& step) override {
    // The sums for six places fill the registers.
    block_.in_parts(block_.own_across(dot.tile), 6,
                    [&](const Index& first, int count) { lower_part(dot, step, first, count); });
  }

 private:
  /// The sums for `count` places across the tile, from `first` on, in all rows.
  void lower_part(const Dot& dot, const SweepStep& step, const Index& first, int count) {
    const Ref zero = builder_.constant(0.0, dot.tile.dtype(), block_.lanes_in(dot.tile));
    std::vector<ir::loop::VariableId> sums(static_cast<std::size_t>(count) * rows_);
    for (ir::loop::VariableId& sum : sums) sum = builder_.declare(zero);

    constexpr int unrolled_terms = 8;
    block_.in_parts(block_.own_across(dot.left), unrolled_terms, [&](const Index& first_term, int terms) {
      std::vector<Ref> running(sums.size());
      for (std::size_t n = 0; n < sums.size(); ++n) running[n] = builder_.read(sums[n]);
      for (int n = 0; n < terms * count; ++n) {
        const Index term = first_term + n / count;
        const Index place = first + n % count;
        const Ref right = dot.sums_columns() ? element(dot, step, term, place) : element(dot, step, place, term);
        for (int row = 0; row < rows_; ++row) {
          Ref& sum = running[n % count * rows_ + row];
          sum = mul_add(block_.read(dot.left, {row, term}), right, sum);
        }
      }
      for (std::size_t n = 0; n < sums.size(); ++n) builder_.assign(sums[n], running[n]);
    });

    for (int n = 0; n < count * rows_; ++n) {
      const TileSlot slot{n % rows_, first + n / rows_};
      Ref sum = builder_.read(sums[n]);
      if (dot.scale) {
        sum = mul_add(block_.read(dot.tile, slot), block_.read(*dot.scale, slot), sum);
      } else if (dot.sums_columns()) {
        sum = sum + block_.read(dot.tile, slot);
      }
      block_.write(dot.tile, slot, sum);
    }
  }

  Ref element(const Dot& dot, const SweepStep& step, const Index& line, const Index& inner) {
    const Index column = step.first_column + line;
    const Ref exists = block_.has_column(column, step);
    if (!exists || dot.sums_columns()) return block_.load(dot.right, {block_.item(), 0, column, inner}, exists);
    // The last column stands in for those after it, which keeps masks out of the innermost loop.
    const Index nearest = block_.indexer.capped(column, block_.kernel().extents.columns - 1, false);
    return block_.load(dot.right, {block_.item(), 0, nearest, inner}, {});
  }

  TileBlock& block_;
  ir::loop::Builder& builder_;
  int rows_;
};

}  // namespace

std::unique_ptr<Dots> vector_dots(TileBlock& block) { return std::make_unique<VectorDots>(block); }

}  // namespace tensorc::compiler
