#include "compiler/lower/gpu/pipeline.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tensorc::compiler {
namespace {

using ir::Index;
using ir::loop::group_size;
using ir::loop::GroupProduct;
using ir::loop::VariableId;
using ir::tile::Dot;

/// The least that a producer needs.
constexpr int registers_for_boxes = 24;
constexpr int registers_for_copies = 56;

/// The registers of each thread: of a consumer, and of the producer.
std::pair<int, int> shares_of_registers(int consumers, int least_for_producer) {
  const int all = ir::loop::starting_registers((consumers + 1) * group_size) * (consumers + 1);
  const int each = std::min((all - least_for_producer) / consumers / 8 * 8, 256);
  return {each, all - consumers * each};
}

}  // namespace

int consumer_registers(int consumers, bool takes_only_boxes) {
  return shares_of_registers(consumers, takes_only_boxes ? registers_for_boxes : registers_for_copies).first;
}

Pipeline::Pipeline(TileBlock& block)
    : block_(block),
      builder_(block.builder),
      tiling_(block.tiling()),
      consumers_(tiling_.layout.threads() / group_size) {
  for (const Dot& dot : dots_of(block.kernel())) (dot.sums_columns() ? over_columns_ : over_inner_).push_back(dot);
}

LaunchGrid Pipeline::run(const LaunchGrid& whole, const std::function<void()>& consume) {
  const Deal deal(block_, whole.blocks);
  // The exchange shows the compiler that a subgroup's threads agree.
  const Ref group = builder_.exchange(builder_.thread() >> std::countr_zero(unsigned{group_size}),
                                      builder_.constant(false, DType::i32));
  const Index member = block_.indexer.variable_for(builder_.thread() & (group_size - 1), {0, group_size - 1});
  const bool takes_only_boxes = std::ranges::all_of(rings_, &Ring::takes_only_boxes);
  const std::pair<int, int> registers =
      shares_of_registers(consumers_, takes_only_boxes ? registers_for_boxes : registers_for_copies);
  const auto take_job = [&](bool is_producer) {
    if (consumers_ > 1)
      builder_.add(ir::loop::SetRegisters{is_producer ? registers.second : registers.first, !is_producer});
    for (Ring& ring : rings_) ring.rewind(is_producer);
  };
  builder_.branch(
      group < group.like(std::int64_t{consumers_}),
      [&] {
        take_job(false);
        consumer_ = block_.indexer.variable_for(group, {0, consumers_ - 1});
        block_.set_thread(consumer_ * group_size + member);
        begin_consumer();
        deal.for_each_block(consume);
      },
      [&] {
        take_job(true);
        run_producer(member, deal);
      });
  return {whole.threads + group_size, deal.hands()};
}

void Pipeline::run_producer(const Index& member, const Deal& deal) {
  std::vector<std::vector<Ring*>> jobs(1);
  const bool takes_only_boxes = std::ranges::all_of(rings_, &Ring::takes_only_boxes);
  const std::vector<Ring*> apart = takes_only_boxes ? rings_apart() : std::vector<Ring*>{};
  for (Ring& ring : rings_)
    (std::ranges::count(apart, &ring) > 0 ? jobs.emplace_back() : jobs.front()).push_back(&ring);
  const auto take_job = [&](const std::vector<Ring*>& rings) { deal.for_each_block([&] { produce(rings); }); };
  if (!takes_only_boxes) {
    block_.set_thread(member);
    return take_job(jobs.front());
  }
  block_.set_thread(floor_mod(member, ir::loop::subgroup_size));
  const Ref subgroup = builder_.exchange(block_.indexer.evaluate_fixed(floor_div(member, ir::loop::subgroup_size)),
                                         builder_.constant(false, DType::i32));
  for (std::int64_t n = 0; n < std::ssize(jobs); ++n) {
    if (!jobs[n].empty()) builder_.branch(equal(subgroup, subgroup.like(n)), [&] { take_job(jobs[n]); });
  }
}

std::vector<StagedMatrix> Pipeline::factors_of(const std::vector<Dot>& dots, std::initializer_list<int> sides) const {
  std::vector<StagedMatrix> factors;
  for (const int side : sides) {
    for (const Dot& dot : dots) factors.push_back(StagedMatrix::factor(dot, side, tiling_));
  }
  return factors;
}

Ring* Pipeline::add_ring(const std::string& name, const std::vector<StagedMatrix>& matrices, int slots,
                         Ring::Readers readers) {
  return matrices.empty() ? nullptr : &rings_.emplace_back(block_, name, matrices, slots, readers);
}

Pipeline::Variables Pipeline::sums_of(const ir::tile::Tile& tile) const {
  Variables sums(2 * static_cast<std::size_t>(block_.own_across(tile)));
  for (int n = 0; n < std::ssize(sums); ++n) sums[n] = block_.variable_of(tile, {n % 2, n / 2});
  return sums;
}

void Pipeline::append_products(Products& products, const Dot& dot, const Variables& sums, const Slot& left,
                               const Slot& right, bool adds) const {
  const std::int64_t terms = tiling_.left == Tiling::Left::sliced ? tiling_.depth : tiling_.padded(dot.width());
  for (int term = 0; term < terms; term += group_terms) {
    products.push_back(
        {sums, left.ring.factors().find(dot.left)->operand_at(left.number, {consumer_ * group_rows, term}, true),
         right.ring.factors().find(dot.right)->operand_at(right.number, {0, term}, true), adds || term > 0});
  }
}

void Pipeline::pin(const ir::tile::Tile& tile, int pending) {
  const int rows = block_.own_rows();
  Variables elements;
  for (int n = 0; n < rows * block_.own_across(tile); ++n)
    elements.push_back(builder_.declare(broadcast(block_.read(tile, {n % rows, n / rows}), block_.lanes_in(tile))));
  builder_.add(ir::loop::WaitProducts{pending, elements});
  for (int n = 0; n < std::ssize(elements); ++n) block_.write(tile, {n % rows, n / rows}, builder_.read(elements[n]));
}

void Pipeline::wait_for(const Products& products, int pending) {
  std::vector<VariableId> variables;
  for (const GroupProduct& product : products) {
    variables.insert(variables.end(), product.sums.begin(), product.sums.end());
    if (const auto* words = std::get_if<std::vector<VariableId>>(&product.left))
      variables.insert(variables.end(), words->begin(), words->end());
  }
  std::ranges::sort(variables);
  variables.erase(std::ranges::unique(variables).begin(), variables.end());
  builder_.add(ir::loop::WaitProducts{pending, std::move(variables)});
}

}  // namespace tensorc::compiler
