#include <array>

#include "compiler/lower/dots.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::tile::Dot;

constexpr std::int64_t side = ir::loop::matrix_side;

/// Once a sweep is under way its scales are nearly always 1.
void rescale(TileBlock& block, const ir::tile::Tile& sums, const ir::tile::Tile& scale) {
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

/// 16 rows and 16 terms. A tile's layout is already that of a left factor.
Ref left_fragment(TileBlock& block, const Dot& dot, int row, int term) {
  const Index& thread = block.thread();
  const Index first_row = (floor_div(thread, ir::loop::subgroup_size) * block.own_rows() + row) * side;
  const Index inner = (floor_mod(floor_div(thread, 2 * side), 2) + term) * side;
  if (const auto place = block.shared_place(dot.left, first_row + floor_mod(thread, 2 * side), inner, 16))
    return block.builder.load_matrices(*place, 4, false);
  std::array<Ref, 4> words;
  for (int n = 0; n < 4; ++n) {
    const Ref pair = broadcast(block.read(dot.left, {row + n % 2, term + n / 2}), 2);
    words[n] = bitcast(cast(pair, dot.factors), DType::u32);
  }
  return concat(words);
}

/// 16 terms, for two times 8 places across the result.
Ref right_fragments(TileBlock& block, const Staging& staging, const Dot& dot, int across, int term) {
  const Index terms = (floor_mod(floor_div(block.thread(), side), 2) + term) * side;
  const Index places = (floor_mod(floor_div(block.thread(), 2 * side), 2) + across) * side;
  const auto [line, inner] = dot.sums_columns() ? std::pair(terms, places) : std::pair(places, terms);
  return block.builder.load_matrices(staging.place_of(dot, line + floor_mod(block.thread(), side), inner), 4,
                                     dot.sums_columns());
}

}  // namespace

void lower_by_mma(TileBlock& block, const Staging& staging, const Dot& dot) {
  if (dot.scale) rescale(block, dot.tile, *dot.scale);
  const int rows = block.own_rows();
  const int across = block.own_across(dot.tile);
  // One for each band of 16 rows, and each 8 across.
  std::vector<Ref> sums;
  for (int n = 0; n < across; ++n) {
    for (int row = 0; row < rows; row += 2) {
      sums.push_back(dot.sums_columns()
                         ? concat(std::array{block.read(dot.tile, {row, n}), block.read(dot.tile, {row + 1, n})})
                         : block.builder.constant(0.0, DType::f32, 4));
    }
  }
  for (int term = 0; term < block.own_across(dot.left); term += 2) {
    std::vector<Ref> left;
    for (int row = 0; row < rows; row += 2) left.push_back(left_fragment(block, dot, row, term));
    for (int n = 0; n < across; n += 2) {
      const Ref right = right_fragments(block, staging, dot, n, term);
      for (int half = 0; half < 2; ++half) {
        for (int band = 0; band < rows / 2; ++band) {
          Ref& sum = sums[(n + half) * rows / 2 + band];
          sum = block.builder.matrix_mul_add(dot.factors, left[band], slice(right, 2 * half, 2), sum);
        }
      }
    }
  }
  for (int n = 0; n < across * rows; ++n) block.write(dot.tile, {n % rows, n / rows}, slice(sums[n / 2], n % 2 * 2, 2));
}

}  // namespace tensorc::compiler
