#include "compiler/lower/gpu/sweeping_pipeline.hpp"

#include <algorithm>
#include <utility>

#include "compiler/analyze/conditions.hpp"
#include "compiler/lower/gpu/instructions.hpp"
#include "ir/tensor/walk.hpp"
#include "ir/types.hpp"

namespace tensorc::compiler {

using ir::Index;
using ir::tile::Dot;

void SweepingPipeline::Feed::acquire() {
  if (ring != nullptr) slot = ring->acquire();
}

void SweepingPipeline::Feed::release(Ref is_done) const {
  if (ring != nullptr) ring->release(slot, is_done);
}

SweepingPipeline::SweepingPipeline(TileBlock& block)
    : Pipeline(block), loads_(tiling_.stages_reads ? swept_loads(block.kernel()) : std::vector<ir::Scalar>{}) {
  std::vector<StagedMatrix> first = factors_of(over_inner_, {ir::tile::column});
  std::vector<StagedMatrix> second = factors_of(over_columns_, {ir::tile::column});
  std::vector<StagedMatrix> shared;
  const auto is_among = [](const std::vector<StagedMatrix>& factors, const StagedMatrix& factor) {
    return std::ranges::count(factors, factor.value, &StagedMatrix::value) > 0;
  };
  if (tiling_.shared_stages > 0)
    std::ranges::copy_if(first, std::back_inserter(shared), std::bind_front(is_among, second));
  std::erase_if(first, std::bind_front(is_among, shared));
  std::erase_if(second, std::bind_front(is_among, shared));
  std::vector<StagedMatrix> lefts = factors_of(over_inner_, {ir::tile::row});
  if (tiling_.left == Tiling::Left::stepwise) {
    first.insert(first.end(), lefts.begin(), lefts.end());
    lefts.clear();
  }
  std::vector<StagedMatrix> loaded[2];
  for (const ir::Scalar& load : loads_) loaded[load.uses(ir::tile::column) ? 1 : 0].push_back(as_matrix(load));

  using enum Ring::Readers;
  lefts_.ring = add_ring("left", lefts, tiling_.left_stages, tiling_.left == Tiling::Left::held ? loads : products);
  first_.ring = add_ring("right", first, tiling_.stages);
  second_.ring = add_ring("summed", second, tiling_.stages);
  shared_.ring = add_ring("shared", shared, tiling_.shared_stages);
  loaded_.ring = add_ring("loaded", loaded[1], tiling_.stages, loads);
  of_rows_.ring = add_ring("of_rows", loaded[0], tiling_.stages, loads);
}

// At the edge of a triangle or a band, a consumer only hands back the slots that its own rows do not need.
void SweepingPipeline::take(const TileWalk& walk, const std::function<void(const TileWalk&)>& sweep) {
  const auto uses_row = [](const Index& bound) { return bound.uses(ir::tile::row); };
  has_steps_ = walk.first() < walk.end();
  if (std::ranges::none_of(block_.kernel().tiles.bounds, uses_row) || tiling_.columns >= tiling_.rows())
    return sweep(walk);
  const TileWalk own = walk.needed_by(own_rows());
  has_own_steps_ = own.first() < own.end();
  pass_over(walk.before(own));
  builder_.branch(has_steps_ & ~has_own_steps_, [&] {
    lefts_.acquire();
    lefts_.release();
  });
  sweep(own);
  // Meanwhile the others have their last steps to themselves.
  pass_over(walk.after(own));
}

void SweepingPipeline::end_sweep() {
  builder_.branch(has_steps_, [&] { finish_sweep(has_own_steps_); });
}

void SweepingPipeline::pass_over(const TileWalk& walk) {
  builder_.loop(walk.first(), walk.end(), [&](Ref tile) {
    for (Feed* feed : {&first_, &shared_, &loaded_, &of_rows_, &second_}) {
      feed->acquire();
      feed->release();
    }
    idle();
    return walk.after(tile);
  });
}

void SweepingPipeline::prepare(Ref exists) {
  for (const Dot& dot : dots_of(block_.kernel())) {
    if (!dot.sums_columns() && tiling_.left != Tiling::Left::held) continue;
    Variables& words = words_[dot.left];
    while (std::ssize(words) < std::int64_t{block_.own_rows()} * block_.own_across(dot.left))
      words.push_back(builder_.declare(builder_.constant(false, DType::u32)));
  }
  for (Feed* feed : {&lefts_, &second_, &shared_}) feed->kept = builder_.declare(builder_.constant(false, DType::i32));
  builder_.branch(exists, [&] {
    acquire_and_keep(lefts_);
    if (tiling_.left == Tiling::Left::held) hold_left_factors();
  });
  recall(lefts_);
}

void SweepingPipeline::hold_left_factors() {
  ir::NodeSet<ir::Scalar> held;
  for (const Dot& dot : over_inner_) {
    if (!held.insert(dot.left).second) continue;
    const SharedFactor factor{*lefts_.ring->factors().find(dot.left), lefts_.slot};
    const Variables& words = words_.at(dot.left);
    for (int n = 0; n < std::ssize(words); n += 4) {
      const Ref four = left_fragment(block_, factor, 0, n / 2);
      for (int word = 0; word < 4; ++word) builder_.assign(words[n + word], slice(four, word, 1));
    }
  }
  lefts_.release();
}

void SweepingPipeline::acquire_and_keep(Feed& feed) {
  feed.acquire();
  if (feed.ring != nullptr) builder_.assign(feed.kept, block_.indexer.evaluate_fixed(feed.slot));
}

void SweepingPipeline::recall(Feed& feed) {
  if (feed.ring != nullptr)
    feed.slot = block_.indexer.variable_for(builder_.read(feed.kept), {0, feed.ring->slots() - 1});
}

void SweepingPipeline::acquire_loads() {
  loaded_.acquire();
  of_rows_.acquire();
  block_.read_through(loads_, std::bind_front(&SweepingPipeline::staged_element, this));
}

void SweepingPipeline::release_loads() {
  loaded_.release();
  of_rows_.release();
  block_.read_through({}, {});
}

void SweepingPipeline::release_factors() {
  if (tiling_.left == Tiling::Left::shared) lefts_.release(~has_next_);
}

StagedMatrix SweepingPipeline::as_matrix(const ir::Scalar& load) const {
  return StagedMatrix::read(load, block_.kernel().extents, tiling_);
}

Element SweepingPipeline::staged_element(const ir::Scalar& load, const TileSlot& slot) const {
  const bool has_columns = load.uses(ir::tile::column);
  const Feed& feed = has_columns ? loaded_ : of_rows_;
  const SharedMatrix& matrix = *feed.ring->factors().find(as_matrix(load).value);
  if (has_columns && !matrix.runs_along_inner() && ir::is_half(load.dtype())) {
    // Each of eight threads names a column, which is a line, and gets its two elements from the matrix turned over.
    const Index member = floor_mod(block_.thread(), ir::loop::subgroup_size);
    const MatrixPoint line{tiling_.layout.rows.coordinate(slot.row, block_.thread() - member, 0),
                           slot.across * ir::loop::matrix_side + floor_mod(member, ir::loop::matrix_side)};
    return {bitcast(builder_.load_matrices(matrix.place_of(feed.slot, line, ir::loop::matrix_side), 1, true),
                    load.dtype())};
  }
  ElementReader reader(builder_, {matrix, feed.slot});
  const Index row = load.uses(ir::tile::row) ? tiling_.layout.rows.coordinate(slot.row, block_.thread(), 0) : 0;
  const auto lane = [&](int n) {
    const Index column = tiling_.layout.across.coordinate(slot.across, block_.thread(), n);
    return reader.at({row, column}, matrix.runs_along_inner() ? 2 : 1).real;
  };
  const Ref read = has_columns ? concat(std::array{lane(0), lane(1)}) : reader.at({0, row}, 1).real;
  return {load.dtype() == DType::boolean ? cast(read, DType::boolean) : read};
}

std::vector<Ring*> SweepingPipeline::rings_apart() const {
  return {lefts_.ring, first_.ring != nullptr && shared_.ring != nullptr ? shared_.ring : second_.ring,
          loaded_.ring != nullptr ? loaded_.ring : of_rows_.ring};
}

void SweepingPipeline::produce(std::span<Ring* const> rings) {
  const TileWalk walk(block_);
  const auto fill = [&](std::initializer_list<const Feed*> feeds, Ref tile) {
    const Index column = walk.go_to(tile).first_column;
    for (const Feed* feed : feeds) {
      const Index inner = feed == &loaded_ ? column : feed == &of_rows_ ? block_.rows().first : 0;
      if (std::ranges::count(rings, feed->ring) > 0) feed->ring->produce(column, inner);
    }
  };
  const Ref first = walk.first();
  builder_.branch(first < walk.end(), [&] { fill({&first_, &shared_, &lefts_}, first); });
  if (rings.size() == 1 && rings.front() == lefts_.ring) return;
  builder_.loop(first, walk.end(), [&](Ref tile) {
    const Ref next = walk.after(tile);
    fill({&loaded_, &of_rows_}, tile);
    builder_.branch(next < walk.end(), [&] { fill({&first_, &shared_}, next); });
    fill({&second_}, tile);
    return next;
  });
}

Pipeline::Slot SweepingPipeline::slot_of(const ir::Scalar& factor, const Feed& usual) const {
  const Feed& feed = usual.ring != nullptr && usual.ring->factors().find(factor) != nullptr ? usual : shared_;
  return {*feed.ring, feed.slot};
}

Pipeline::Products SweepingPipeline::inner_products(const Dot& dot) const {
  Products products;
  append_products(products, dot, sums_of(dot.tile), slot_of(dot.left, lefts_.ring != nullptr ? lefts_ : first_),
                  slot_of(dot.right, first_), false);
  if (tiling_.left != Tiling::Left::held) return products;
  auto words = words_.at(dot.left).begin();
  for (ir::loop::GroupProduct& product : products) {
    product.left = Variables(words, words + 4);
    words += 4;
  }
  return products;
}

Pipeline::Products SweepingPipeline::column_products() const {
  Products products;
  for (const Dot& dot : over_columns_) {
    const auto [ring, slot] = slot_of(dot.right, second_);
    auto words = words_.at(dot.left).begin();
    for (int term = 0; term < tiling_.columns; term += group_terms, words += 4) {
      products.push_back({sums_of(dot.tile), Variables(words, words + 4),
                          ring.factors().find(dot.right)->operand_at(slot, {term, 0}, false), true});
    }
  }
  return products;
}

Pipeline::Variables SweepingPipeline::held_words() const {
  Variables all;
  for (const auto& [left, words] : words_) {
    if (!ir::tile::is_tile(left)) all.insert(all.end(), words.begin(), words.end());
  }
  std::ranges::sort(all);
  return all;
}

void SweepingPipeline::stage(const Dot& dot) {
  rescale(block_, dot);
  const Variables& words = words_.at(dot.left);
  const int rows = block_.own_rows();
  for (int n = 0; n < std::ssize(words); ++n) builder_.assign(words[n], left_pair(block_, dot, {n % rows, n / rows}));
}

std::vector<ir::Scalar> swept_loads(const ir::tile::Kernel& kernel) {
  const auto changes = [&](const ir::Scalar& load) {
    return load.uses(ir::tile::column) || (kernel.sweeps_items() && load.uses(ir::tile::row));
  };
  // A matrix with one element for each large square, as a mask of blocks has, is quicker to read than to spread out.
  const auto is_of_squares = [&](const ir::Scalar& load) {
    constexpr int side = 32;
    constexpr int within = ir::tile::part + 1;
    std::vector<ir::Index> point = ir::axes_of(kernel.extents.domain(1));
    point[ir::tile::column] = point[ir::tile::column] * side + ir::Index::axis(within, side);
    return load.uses(ir::tile::row) && load.uses(ir::tile::column) && !ir::substitute(load, point).uses(within);
  };
  std::vector<ir::Scalar> loads;
  for (const ir::tile::Statement& statement : kernel.sweep) {
    if (std::holds_alternative<Dot>(statement)) continue;
    for (const ir::Scalar& node : ir::nodes_of(sources_of(statement).back())) {
      if (node.op() == ir::Op::load && !ir::tile::is_tile(node) && changes(node) && !ir::is_complex(node.dtype()) &&
          !is_of_squares(node) && reads_stay_inside(node, kernel.extents.domain(1)) &&
          std::ranges::count(loads, node) == 0)
        loads.push_back(node);
    }
  }
  return loads;
}

}  // namespace tensorc::compiler
