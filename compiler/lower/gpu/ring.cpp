#include "compiler/lower/gpu/ring.hpp"

namespace tensorc::compiler {

using ir::Index;
using ir::loop::Access;
using ir::loop::subgroup_size;

Ring::Ring(TileBlock& block, const std::string& name, std::span<const StagedMatrix> matrices, int slots,
           Readers readers)
    : block_(block), slots_(slots), readers_(readers) {
  for (const StagedMatrix& matrix : matrices) factors_.add(block, name, matrix, slots);
  takes_only_boxes_ = std::ranges::all_of(factors_, &SharedMatrix::takes_boxes);
  const auto barriers = [&](const char* kind, int arrivals) {
    return block.builder.add_buffer({.name = name + kind,
                                     .element = DType::u64,
                                     .space = ir::loop::Buffer::Space::shared,
                                     .size = slots,
                                     .arrivals = arrivals});
  };
  // Each thread that fills a slot arrives for its stores, and again for its copies.
  full_ = barriers("_full", takes_only_boxes_ ? 1 : 2 * ir::loop::group_size);
  empty_ = barriers("_empty", block.tiling().layout.threads() / (readers == Readers::products ? subgroup_size : 1));
}

// The producer starts a round ahead, so that it finds all slots empty.
void Ring::rewind(bool is_producer) {
  uses_ = block_.builder.declare(block_.builder.constant(std::int64_t{is_producer ? slots_ : 0}, DType::i32));
}

Index Ring::await_next(ir::loop::BufferId barriers) {
  ir::loop::Builder& builder = block_.builder;
  const Ref uses = builder.read(uses_);
  const Ref zero = uses.like(false);
  const Ref is_even = uses < zero + slots_;
  const Index slot = block_.indexer.variable_for(select(is_even, uses, uses + -slots_), {0, slots_ - 1});
  builder.add(
      ir::loop::AwaitPhase{{barriers, block_.indexer.evaluate_fixed(slot).id}, select(is_even, zero, zero + 1).id});
  builder.assign(uses_, select(uses < zero + (2 * slots_ - 1), uses + 1, zero));
  return slot;
}

void Ring::produce(const Index& first_column, const Index& first_inner) {
  ir::loop::Builder& builder = block_.builder;
  // A subgroup that has no part in a phase could miss it, and so must not wait for it either.
  builder.branch(takes_only_boxes_ ? block_.indexer.test(subgroup_size - 1 - block_.thread()) : Ref{}, [&] {
    const Index slot = await_next(empty_);
    const Access by_all{full_, block_.indexer.evaluate_fixed(slot).id};
    const Access by_first{full_, by_all.offset, block_.indexer.test(-block_.thread()).id};
    for (SharedMatrix& matrix : factors_) {
      const MatrixPoint corner{
          matrix.variable() == ir::tile::row ? block_.row_tile() * block_.tiling().rows() : first_column, first_inner};
      matrix.fill_for_pipeline(slot, corner, by_first);
    }
    if (!takes_only_boxes_) builder.add(ir::loop::ArriveAfterCopies{by_all});
    builder.add(ir::loop::Arrive{takes_only_boxes_ ? by_first : by_all});
  });
}

Index Ring::acquire() {
  const Index slot = await_next(full_);
  if (readers_ == Readers::products && !takes_only_boxes_) block_.builder.add(ir::loop::ProxyFence{});
  return slot;
}

void Ring::release(const Index& slot, Ref is_held) {
  const Ref arrives =
      readers_ == Readers::products ? block_.indexer.test(-floor_mod(block_.thread(), subgroup_size)) : Ref{};
  block_.builder.add(ir::loop::Arrive{{empty_, block_.indexer.evaluate_fixed(slot).id, both(arrives, is_held).id}});
}

}  // namespace tensorc::compiler
