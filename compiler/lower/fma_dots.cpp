#include "compiler/lower/dots.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

class FmaDot {
 public:
  FmaDot(TileBlock& block, const std::optional<Staging>& staging, const ir::tile::Dot& dot, const SweepStep& step)
      : block_(block), builder_(block.builder), staging_(staging), dot_(dot), step_(step), rows_(block.own_rows()) {}

  /// The sums for `count` places across the tile, from `first` on, in all of a thread's rows.
  void lower_part(const Index& first, int count) {
    const Ref zero = builder_.constant(0.0, dot_.tile.dtype(), block_.lanes_in(dot_.tile));
    std::vector<ir::loop::VariableId> sums(static_cast<std::size_t>(count) * rows_);
    for (ir::loop::VariableId& sum : sums) sum = builder_.declare(zero);

    constexpr int unrolled_terms = 8;
    block_.in_parts(block_.own_across(dot_.left), unrolled_terms, [&](const Index& first_term, int terms) {
      std::vector<Ref> running(sums.size());
      for (std::size_t n = 0; n < sums.size(); ++n) running[n] = builder_.read(sums[n]);
      // Each load of a staged matrix is used up before the next one, so that few wait in registers.
      const bool terms_first = staging_ && !dot_.sums_columns();
      for (int n = 0; n < terms * count; ++n) {
        const auto [term, place] = terms_first ? std::pair(n % terms, n / terms) : std::pair(n / count, n % count);
        const Ref right =
            dot_.sums_columns() ? element(first_term + term, first + place) : element(first + place, first_term + term);
        for (int row = 0; row < rows_; ++row) {
          Ref& sum = running[place * rows_ + row];
          sum = mul_add(block_.read(dot_.left, {row, first_term + term}), right, sum);
        }
      }
      for (std::size_t n = 0; n < sums.size(); ++n) builder_.assign(sums[n], running[n]);
    });

    for (int n = 0; n < count * rows_; ++n) {
      const TileSlot slot{n % rows_, first + n / rows_};
      Ref sum = builder_.read(sums[n]);
      if (dot_.scale) {
        sum = mul_add(block_.read(dot_.tile, slot), block_.read(*dot_.scale, slot), sum);
      } else if (dot_.sums_columns()) {
        sum = sum + block_.read(dot_.tile, slot);
      }
      block_.write(dot_.tile, slot, sum);
    }
  }

 private:
  Ref element(const Index& line, const Index& inner) {
    if (!staging_) {
      const Index column = step_.first_column + line;
      return block_.load(dot_.right, {block_.item(), 0, column, inner}, block_.has_column(column, step_));
    }
    const int lanes = 16 / size_of(dot_.right.dtype());
    const auto lane = static_cast<int>(inner.constant() % lanes);
    if (lane == 0) piece_ = builder_.load(staging_->place_of(dot_, line, inner), lanes);
    return slice(piece_, lane, 1);
  }

  TileBlock& block_;
  ir::loop::Builder& builder_;
  const std::optional<Staging>& staging_;
  const ir::tile::Dot& dot_;
  const SweepStep& step_;
  int rows_;
  Ref piece_;  ///< The elements of a staged matrix that were loaded last.
};

}  // namespace

void lower_by_fma(TileBlock& block, const std::optional<Staging>& staging, const ir::tile::Dot& dot,
                  const SweepStep& step) {
  // On a CPU, the sums for six places fill the registers.
  FmaDot lowering(block, staging, dot, step);
  block.in_parts(block.own_across(dot.tile), staging ? 8 : 6, std::bind_front(&FmaDot::lower_part, &lowering));
}

}  // namespace tensorc::compiler
