#include <algorithm>
#include <map>

#include "compiler/lower/gpu/instructions.hpp"
#include "compiler/lower/gpu/tiling.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

/// An element of a tile of columns, from the thread across the row that holds it.
Element shared_element(TileBlock& block, const ir::tile::Tile& tile, int row, int column) {
  const ir::tile::AxisLayout& across = block.tiling().layout.across;
  const auto threads = std::ranges::find(across.digits, ir::tile::Digit::Source::thread, &ir::tile::Digit::source);
  if (threads == across.digits.end() || threads->extent == 1) return block.read_element(tile, {row, column});
  const int run = across.run();
  const Index member = floor_mod(block.thread(), ir::loop::subgroup_size);
  const Index own = floor_mod(floor_div(member, threads->stride), threads->extent);
  const Ref holder = block.indexer.evaluate_fixed(member + (column / run % threads->extent - own) * threads->stride);
  return block.read_element(tile, {row, column / run / threads->extent * run + column % run}).map([&](Ref part) {
    return block.builder.exchange(part, holder);
  });
}

/// Adds `count` terms, from `first` on, to the sums for these places across the tile. Each has one for each row.
void add_terms(TileBlock& block, const StagedDot& staged, int first, int count, int first_place,
               std::vector<Element>& sums) {
  const ir::tile::Layout& layout = block.tiling().layout;
  const int rows = block.own_rows();
  const int places = static_cast<int>(sums.size()) / rows;
  ElementReader right(block.builder, staged.right);
  std::optional<ElementReader> left;
  if (staged.left) left.emplace(block.builder, *staged.left);
  std::map<std::pair<int, int>, Element> exchanged;
  const auto left_at = [&](int row, int term) {
    if (staged.dot.sums_columns()) {
      const auto [entry, is_new] = exchanged.try_emplace({row, term});
      return is_new ? entry->second = shared_element(block, staged.dot.left, row, term) : entry->second;
    }
    if (!left) return block.read_element(staged.dot.left, {row, term});
    return left->at({layout.rows.coordinate(row, block.thread(), 0), term},
                    staged.left->matrix.runs_along_inner() ? count : layout.rows.run());
  };
  // Each load of the right factor is used up before the next one, so that few wait in registers.
  const bool terms_first = staged.right_runs_along_sum();
  const int run = terms_first                                               ? count
                  : layout.across.span(ir::tile::Digit::Source::thread) > 1 ? layout.across.run()
                                                                            : thread_grain;
  for (int n = 0; n < count * places; ++n) {
    const auto [term, place] = terms_first ? std::pair(n % count, n / count) : std::pair(n / places, n % places);
    const Index across = layout.across.coordinate(first_place + place, block.thread(), 0);
    const Element factor = right.at(staged.in_right(across, first + term), run);
    for (int row = 0; row < rows; ++row) {
      Element& sum = sums[place * rows + row];
      sum = product_added(left_at(row, first + term), factor, sum, ir::loop::mul_add);
    }
  }
}

/// The terms of a slice go straight into the tile.
void add_slice(TileBlock& block, const StagedDot& staged) {
  const ir::tile::Tile& tile = staged.dot.tile;
  const int rows = block.own_rows();
  std::vector<Element> sums;
  for (int n = 0; n < rows * block.own_across(tile); ++n)
    sums.push_back(block.read_element(tile, {n % rows, n / rows}));
  for (int term = 0; term < staged.terms; term += thread_grain) {
    add_terms(block, staged, term, thread_grain, 0, sums);
    staged.progress(static_cast<double>(term + thread_grain) / staged.terms);
  }
  for (int n = 0; n < std::ssize(sums); ++n) block.write_element(tile, {n % rows, n / rows}, sums[n]);
}

}  // namespace

// A step's own terms are summed first, which keeps a long sum accurate.
void lower_by_fma(TileBlock& block, const StagedDot& staged) {
  const ir::tile::Dot& dot = staged.dot;
  if (staged.left && staged.adds) return add_slice(block, staged);
  constexpr int places_at_once = 8;
  const int rows = block.own_rows();
  for (int first = 0; first < block.own_across(dot.tile); first += places_at_once) {
    const int count = std::min(places_at_once, block.own_across(dot.tile) - first);
    std::vector<Element> sums(static_cast<std::size_t>(count) * rows,
                              constant_element(block.builder, false, dot.tile.dtype()));
    for (int term = 0; term < staged.terms; term += thread_grain)
      add_terms(block, staged, term, thread_grain, first, sums);
    for (int n = 0; n < count * rows; ++n) {
      const TileSlot slot{n % rows, first + n / rows};
      if (dot.scale) {
        sums[n].real = mul_add(block.read(dot.tile, slot), block.read(*dot.scale, slot), sums[n].real);
      } else if (staged.adds) {
        sums[n] = apply(ir::Op::add, sums[n], block.read_element(dot.tile, slot));
      }
      block.write_element(dot.tile, slot, sums[n]);
    }
  }
}

}  // namespace tensorc::compiler
