#include "compiler/lower/gpu/deal.hpp"

#include <algorithm>

namespace tensorc::compiler {
namespace {

/// Whether the rows of a kernel have more columns, or fewer, from the first to the last.
bool is_triangular(const ir::tile::Kernel& kernel) {
  const auto uses_row = [](const ir::Index& bound) { return bound.uses(ir::tile::row); };
  return !kernel.sweeps_items() && std::ranges::count_if(kernel.tiles.bounds, uses_row) == 1;
}

}  // namespace

Deal::Deal(TileBlock& block, Size blocks)
    : block_(block),
      blocks_(blocks),
      in_item_(blocks / block.kernel().extents.batch),
      goes_in_pairs_(is_triangular(block.kernel()) && !block.kernel().tiles.order &&
                     likely(blocks > block.target().processors)),
      units_(goes_in_pairs_ ? block.kernel().extents.batch * ir::ceil_div(in_item_, 2) : blocks),
      hands_(min_of(units_, block.target().processors)) {}

Ref Deal::number(Size value) const {
  return block_.indexer.number(value, block_.indexer.scalar_type(blocks_ + 2 * hands_), false);
}

void Deal::for_each_block(const std::function<void()>& visit) const {
  ir::loop::Builder& builder = block_.builder;
  const Ref end = number(units_);
  const Ref hands = number(hands_);
  builder.loop(cast(builder.block(), end.element()), end, [&](Ref unit) {
    if (block_.kernel().tiles.order) {
      visit_by_work(unit, visit);
      // Back and forth, so that a hand that got the most work in one round gets the least in the next.
      return unit + (hands - unit % hands) * 2 + -1;
    }
    if (goes_in_pairs_) {
      visit_pair(unit, visit);
    } else {
      block_.move_to(unit);
      visit();
    }
    return unit + hands;
  });
}

// In a triangle, a block and the one opposite take as long as any other such pair.
void Deal::visit_pair(Ref unit, const std::function<void()>& visit) const {
  const Ref in_item = number(in_item_);
  const Ref pairs = (in_item + 1) >> 1;
  const Ref item = unit / pairs;
  const Ref first = unit - item * pairs;
  const Ref last = in_item - first + -1;
  block_.builder.loop(first, last + 1, [&](Ref block) {
    block_.move_to(item * in_item + block);
    visit();
    return select(block < last, last, block + 1);
  });
}

void Deal::visit_by_work(Ref rank, const std::function<void()>& visit) const {
  Indexer& indexer = block_.indexer;
  const Size batch = block_.kernel().extents.batch;
  const Ref in_item = rank / number(batch);
  const ir::Index item = indexer.variable_for(rank - in_item * number(batch), {0, batch - 1});
  const Ref row_tile =
      block_.load(block_.kernel().tiles.order.value(), {item, indexer.variable_for(in_item, {0, in_item_ - 1})}, {});
  block_.move_to(item, indexer.variable_for(row_tile, {0, in_item_ - 1}));
  visit();
}

}  // namespace tensorc::compiler
