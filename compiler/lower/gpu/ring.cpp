#include "compiler/lower/gpu/ring.hpp"

namespace tensorc::compiler {

using ir::Index;
using ir::loop::Access;
using ir::loop::subgroup_size;

PhaseCursor::PhaseCursor(TileBlock& block, int slots, Ref is_ahead) : block_(&block), slots_(slots) {
  const Ref zero = block.builder.constant(std::int64_t{0}, DType::i32);
  uses_ = block.builder.declare(select(is_ahead, zero + slots, zero));
}

Index PhaseCursor::await_next(ir::loop::BufferId barriers, const Index& first) const {
  ir::loop::Builder& builder = block_->builder;
  const Ref uses = builder.read(uses_);
  const Ref zero = uses.like(false);
  const Ref is_even = uses < zero + slots_;
  const Index slot = block_->indexer.variable_for(select(is_even, uses, uses + -slots_), {0, slots_ - 1});
  builder.add(ir::loop::AwaitPhase{{barriers, block_->indexer.evaluate_fixed(first + slot).id},
                                   select(is_even, zero, zero + 1).id});
  builder.assign(uses_, select(uses < zero + (2 * slots_ - 1), uses + 1, zero));
  return slot;
}

ir::loop::BufferId add_barriers(TileBlock& block, const std::string& name, int count, int arrivals) {
  return block.builder.add_buffer({.name = name,
                                   .element = DType::u64,
                                   .space = ir::loop::Buffer::Space::shared,
                                   .size = count,
                                   .arrivals = arrivals});
}

void arrive_as_subgroup(TileBlock& block, ir::loop::BufferId barriers, const Index& number) {
  const Ref is_first = block.indexer.test(-floor_mod(block.thread(), subgroup_size));
  block.builder.add(ir::loop::Arrive{{barriers, block.indexer.evaluate_fixed(number).id, is_first.id}});
}

Ring::Ring(TileBlock& block, const std::string& name, std::span<const std::pair<ir::tile::Dot, int>> factors, int slots)
    : block_(block), slots_(slots) {
  for (const auto& [dot, variable] : factors) factors_.add(block, name, dot, variable, slots);
  takes_only_boxes_ = std::ranges::all_of(factors_, &SharedMatrix::takes_boxes);
  full_ = add_barriers(block_, name + "_full", slots_, takes_only_boxes_ ? 1 : ir::loop::group_size);
  empty_ = add_barriers(block_, name + "_empty", slots_, block_.tiling().layout.threads() / subgroup_size);
}

void Ring::rewind(bool is_producer) {
  cursor_.emplace(block_, slots_, block_.builder.constant(is_producer, DType::boolean));
}

void Ring::produce(const Index& first_column, const Index& first_inner) {
  ir::loop::Builder& builder = block_.builder;
  // A subgroup that has no part in a phase could miss it, and so must not wait for it either.
  builder.branch(takes_only_boxes_ ? block_.indexer.test(subgroup_size - 1 - block_.thread()) : Ref{}, [&] {
    const Index slot = cursor_.value().await_next(empty_);
    const Access by_all{full_, block_.indexer.evaluate_fixed(slot).id};
    const Access by_first{full_, by_all.offset, block_.indexer.test(-block_.thread()).id};
    bool has_copies = false;
    for (SharedMatrix& matrix : factors_) {
      const MatrixPoint corner{
          matrix.variable() == ir::tile::row ? block_.row_tile() * block_.tiling().rows() : first_column, first_inner};
      if (matrix.takes_boxes()) {
        matrix.fill_by_boxes(slot, corner, by_first);
      } else {
        has_copies |= matrix.fill_now(slot, corner);
      }
    }
    if (has_copies) builder.add(ir::loop::HoldForCopies{by_all});
    builder.add(ir::loop::Arrive{takes_only_boxes_ ? by_first : by_all});
  });
}

Index Ring::acquire() {
  const Index slot = cursor_.value().await_next(full_);
  if (!takes_only_boxes_) block_.builder.add(ir::loop::ProxyFence{});
  return slot;
}

void Ring::release(const Index& slot) { arrive_as_subgroup(block_, empty_, slot); }

}  // namespace tensorc::compiler
