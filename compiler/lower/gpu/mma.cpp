#include <array>

#include "compiler/lower/gpu/instructions.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

constexpr int side = ir::loop::matrix_side;

/// Each eight threads name the lines of the matrix at their `corner`.
Ref four_matrices(TileBlock& block, const SharedFactor& factor, MatrixPoint corner, bool runs_along_sum) {
  Index& line = factor.matrix.runs_along_inner() ? corner.position : corner.inner;
  line = line + floor_mod(block.thread(), side);
  return block.builder.load_matrices(factor.matrix.place_of(factor.slot, corner, side), 4, !runs_along_sum);
}

/// A subgroup's shares of the factors, as its tensor cores take them. Rows, places across and terms count in eights.
class Fragments {
 public:
  Fragments(TileBlock& block, const StagedDot& staged)
      : block_(block),
        staged_(staged),
        layout_(block.tiling().layout),
        are_halves_(ir::is_half(staged.dot.factors)),
        member_(floor_mod(block.thread(), ir::loop::subgroup_size)),
        leader_(block.thread() - member_),
        right_(block.builder, staged.right) {
    if (staged.left) left_.emplace(block.builder, *staged.left);
  }

  /// Those of one instruction.
  int terms() const { return are_halves_ ? 2 : 1; }

  /// Two eights of rows. A tile's layout is already that of a left factor.
  Element left(int row, int term) {
    if (are_halves_ && staged_.left) return {left_fragment(block_, *staged_.left, row, term)};
    std::array<Element, 4> words;
    for (int n = 0; n < 4; ++n) words[n] = left_word(row + n % 2, term, n / 2);
    return join_parts(words, ir::loop::concat);
  }

  /// For two eights across.
  std::array<Element, 2> right(int across, int term) {
    if (!are_halves_) return {right_in_f64(across, term), right_in_f64(across + 1, term)};
    const Index matrix = floor_div(member_, side);
    const Index place = layout_.across.coordinate(floor_div(matrix, 2) + across, leader_, 0);
    const Ref words =
        four_matrices(block_, staged_.right, staged_.in_right(place, (floor_mod(matrix, 2) + term) * side),
                      staged_.right_runs_along_sum());
    return {Element{slice(words, 0, 2)}, Element{slice(words, 2, 2)}};
  }

  /// For one eight across.
  Element right_in_f64(int across, int term) {
    const Index place = layout_.across.coordinate(across, leader_, 0) + floor_div(member_, 4);
    const auto word = [&](int half) {
      return right_.at(staged_.in_right(place, term_in_f64(term, half)), staged_.right_runs_along_sum() ? 2 : 1);
    };
    return join_parts(std::array{word(0), word(1)}, ir::loop::concat);
  }

 private:
  /// The order of a sum's terms is free, so a thread takes two neighbours, as it holds them in a tile.
  Index term_in_f64(int term, int half) const { return floor_mod(member_, 4) * 2 + (term * side + half); }

  Element left_word(int row, int term, int half) {
    const ir::tile::Dot& dot = staged_.dot;
    if (left_) {
      return left_->at({layout_.rows.coordinate(row, block_.thread(), 0), term_in_f64(term, half)},
                       staged_.left.value().matrix.runs_along_inner() ? 2 : 1);
    }
    if (are_halves_) return {left_pair(block_, dot, {row, term + half})};
    return block_.read_element(dot.left, {row, term}).map([&](Ref pair) { return slice(broadcast(pair, 2), half, 1); });
  }

  TileBlock& block_;
  const StagedDot& staged_;
  const ir::tile::Layout& layout_;
  bool are_halves_;
  Index member_;  ///< Of the subgroup, whose first thread is the leader.
  Index leader_;
  std::optional<ElementReader> left_;
  ElementReader right_;
};

}  // namespace

// Once a sweep is under way its scales are nearly always 1.
void rescale(TileBlock& block, const ir::tile::Dot& dot) {
  if (!dot.scale) return;
  const ir::tile::Tile& sums = dot.tile;
  const ir::tile::Tile& scale = *dot.scale;
  Ref has_effect;
  for (int row = 0; row < block.own_rows(); ++row) {
    const Ref factor = block.read(scale, {row});
    has_effect = has_effect ? has_effect | not_equal(factor, factor.like(1.0)) : not_equal(factor, factor.like(1.0));
  }
  block.builder.branch(has_effect, [&] {
    for (int n = 0; n < block.own_rows() * block.own_across(sums); ++n) {
      const TileSlot slot{n % block.own_rows(), n / block.own_rows()};
      block.write(sums, slot, block.read(sums, slot) * block.read(scale, slot));
    }
  });
}

Ref left_fragment(TileBlock& block, const SharedFactor& factor, int row, int term) {
  const Index member = floor_mod(block.thread(), ir::loop::subgroup_size);
  const Index matrix = floor_div(member, side);
  const Index first_row = block.tiling().layout.rows.coordinate(floor_mod(matrix, 2) + row, block.thread() - member, 0);
  return four_matrices(block, factor, {first_row, (floor_div(matrix, 2) + term) * side},
                       factor.matrix.runs_along_inner());
}

Ref left_pair(TileBlock& block, const ir::tile::Dot& dot, const TileSlot& slot) {
  return bitcast(cast(broadcast(block.read(dot.left, slot), 2), dot.factors), DType::u32);
}

void lower_by_mma(TileBlock& block, const StagedDot& staged) {
  const ir::tile::Dot& dot = staged.dot;
  rescale(block, dot);
  const int bands = block.own_rows() / 2;
  const int across = block.own_across(dot.tile);
  // One for each band of 16 rows, and each 8 across.
  std::vector<Element> sums;
  for (int n = 0; n < across * bands; ++n) {
    const auto half = [&](int row) { return block.read_element(dot.tile, {n % bands * 2 + row, n / bands}); };
    sums.push_back(staged.adds ? join_parts(std::array{half(0), half(1)}, ir::loop::concat)
                               : constant_element(block.builder, false, dot.tile.dtype()).map([](Ref zero) {
                                   return broadcast(zero, 4);
                                 }));
  }
  const auto instruction = [&](Ref a, Ref b, Ref c) {
    return block.builder.matrix_mul_add(ir::real_type(dot.factors), a, b, c);
  };
  Fragments fragments(block, staged);
  for (int term = 0; term < staged.terms / side; term += fragments.terms()) {
    std::vector<Element> left;
    left.reserve(bands);
    for (int band = 0; band < bands; ++band) left.push_back(fragments.left(2 * band, term));
    std::array<Element, 2> right;
    for (int n = 0; n < across; ++n) {
      if (n % 2 == 0)
        right = n + 1 < across ? fragments.right(n, term) : std::array{fragments.right_in_f64(n, term), Element{}};
      for (int band = 0; band < bands; ++band)
        sums[n * bands + band] = product_added(left[band], right[n % 2], sums[n * bands + band], instruction);
    }
    staged.progress(static_cast<double>((term + fragments.terms()) * side) / staged.terms);
  }
  for (int n = 0; n < 2 * across * bands; ++n) {
    block.write_element(dot.tile, {n % (2 * bands), n / (2 * bands)},
                        sums[n / 2].map([&](Ref four) { return slice(four, n % 2 * 2, 2); }));
  }
}

}  // namespace tensorc::compiler
