#include <algorithm>
#include <functional>
#include <map>

#include "compiler/lower/gpu/instructions.hpp"
#include "compiler/lower/gpu/tiling.hpp"

namespace tensorc::compiler {
namespace {

using ir::Index;

/// Gives the left factor for one of a thread's rows, and one of the terms at hand.
using LeftReader = std::function<Element(int row, int term)>;

/// For terms from `first` on, where each thread has all that it needs.
LeftReader own_left(TileBlock& block, const StagedDot& staged, int first) {
  if (!staged.left)
    return [&, first](int row, int term) { return block.read_element(staged.dot.left, {row, first + term}); };
  const ir::tile::AxisLayout& rows = block.tiling().layout.rows;
  return [&, first, reader = ElementReader(block.builder, *staged.left)](int row, int term) mutable {
    return reader.at({rows.coordinate(row, block.thread(), 0), first + term},
                     staged.left->matrix.runs_along_inner() ? thread_grain : rows.run());
  };
}

/// Adds `count` terms, from `first` on, to the sums for these places across the tile. Each has one for each row.
void add_terms(TileBlock& block, const StagedDot& staged, const LeftReader& left_at, const Index& first, int count,
               int first_place, std::vector<Element>& sums) {
  const ir::tile::Layout& layout = block.tiling().layout;
  const int rows = block.own_rows();
  const int places = static_cast<int>(sums.size()) / rows;
  ElementReader right(block.builder, staged.right);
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
      sum = product_added(left_at(row, term), factor, sum, ir::loop::mul_add);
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
    add_terms(block, staged, own_left(block, staged, term), term, thread_grain, 0, sums);
    staged.progress(static_cast<double>(term + thread_grain) / staged.terms);
  }
  for (int n = 0; n < std::ssize(sums); ++n) block.write_element(tile, {n % rows, n / rows}, sums[n]);
}

/// The threads across a row hand round their columns of the left tile, one thread in each turn of a loop.
void add_shared_terms(TileBlock& block, const StagedDot& staged, const ir::tile::Digit& threads, int first_place,
                      std::vector<Element>& sums) {
  ir::loop::Builder& builder = block.builder;
  const ir::tile::AxisLayout& across = block.tiling().layout.across;
  const Index member = floor_mod(block.thread(), ir::loop::subgroup_size);
  const Index first_in_row = member - floor_mod(floor_div(member, threads.stride), threads.extent) * threads.stride;
  std::vector<ir::loop::VariableId> variables;
  for (const Element& sum : sums) variables.push_back(builder.declare(sum.real));
  const auto read_sums = [&] {
    std::ranges::transform(variables, sums.begin(),
                           [&](ir::loop::VariableId sum) { return Element{builder.read(sum)}; });
  };
  const Ref zero = builder.constant(false, DType::i32);
  builder.loop(zero, zero + threads.extent, [&](Ref turn) {
    const Index offset = block.indexer.variable_for(turn, {0, threads.extent - 1}) * threads.stride;
    const Ref holder = block.indexer.evaluate_fixed(first_in_row + offset);
    read_sums();
    for (int first = 0; first < block.own_across(staged.dot.left); first += across.run()) {
      std::map<std::pair<int, int>, Element> received;
      const auto left_at = [&](int row, int term) {
        const auto [entry, is_new] = received.try_emplace({row, term});
        if (is_new) entry->second = {builder.exchange(block.read(staged.dot.left, {row, first + term}), holder)};
        return entry->second;
      };
      add_terms(block, staged, left_at, across.coordinate(first, offset, 0), across.run(), first_place, sums);
    }
    for (std::size_t n = 0; n < sums.size(); ++n) builder.assign(variables[n], sums[n].real);
    return turn + 1;
  });
  read_sums();
}

}  // namespace

// A step's own terms are summed first, which keeps a long sum accurate.
void lower_by_fma(TileBlock& block, const StagedDot& staged) {
  const ir::tile::Dot& dot = staged.dot;
  if (staged.left && staged.adds) return add_slice(block, staged);
  const std::vector<ir::tile::Digit>& across = block.tiling().layout.across.digits;
  const auto threads = std::ranges::find(across, ir::tile::Digit::Source::thread, &ir::tile::Digit::source);
  const bool is_shared = dot.sums_columns() && threads != across.end() && threads->extent > 1;
  constexpr int places_at_once = 8;
  const int rows = block.own_rows();
  for (int first = 0; first < block.own_across(dot.tile); first += places_at_once) {
    const int count = std::min(places_at_once, block.own_across(dot.tile) - first);
    std::vector<Element> sums(static_cast<std::size_t>(count) * rows,
                              constant_element(block.builder, false, dot.tile.dtype()));
    if (is_shared) add_shared_terms(block, staged, *threads, first, sums);
    for (int term = 0; !is_shared && term < staged.terms; term += thread_grain)
      add_terms(block, staged, own_left(block, staged, term), term, thread_grain, first, sums);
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
