// Tile kernels as pipelines. A block stays on its processor, and works through tile after tile. Its last group of
// threads is the producer, which fills rings of shared memory. The others are consumers, with 64 rows each.
#pragma once

#include <deque>
#include <memory>

#include "compiler/lower/backend.hpp"
#include "compiler/lower/gpu/deal.hpp"
#include "compiler/lower/gpu/ring.hpp"

namespace tensorc::compiler {

/// Of one product of a group.
inline constexpr int group_rows = 64;
inline constexpr int group_terms = 16;

/// The registers that each thread of so many consumers may plan on.
int consumer_registers(int consumers, bool takes_only_boxes);

/// What all pipelines share: the jobs of the threads, the way through the blocks, and the products of a group.
class Pipeline : public Dots {
 public:
  explicit Pipeline(TileBlock& block);

  LaunchGrid run(const LaunchGrid& whole, const std::function<void()>& consume) final;

 protected:
  using Variables = std::vector<ir::loop::VariableId>;
  using Products = std::vector<ir::loop::GroupProduct>;

  /// Fills these rings with all that the block at hand takes from them, in the same order.
  virtual void produce(std::span<Ring* const> rings) = 0;
  /// Up to three, or null, that subgroups of their own should fill where they can, so as not to wait for the others.
  virtual std::vector<Ring*> rings_apart() const { return {}; }
  virtual void begin_consumer() {}

  std::vector<StagedMatrix> factors_of(const std::vector<ir::tile::Dot>& dots, std::initializer_list<int> sides) const;
  /// Null if it would hold nothing.
  Ring* add_ring(const std::string& name, const std::vector<StagedMatrix>& matrices, int slots,
                 Ring::Readers readers = Ring::Readers::products);

  /// The variables of a tile, in the order of a product's sums.
  Variables sums_of(const ir::tile::Tile& tile) const;
  /// A slot of a ring.
  struct Slot {
    const Ring& ring;
    ir::Index number;
  };
  /// Appends a dot over `inner`, on a slice or on its whole width. Unless it `adds`, it replaces the sums.
  void append_products(Products& products, const ir::tile::Dot& dot, const Variables& sums, const Slot& left,
                       const Slot& right, bool adds) const;
  /// Waits for all batches but the newest `pending`, and for the variables of these products.
  void wait_for(const Products& products, int pending);

  /// Has a tile of columns computed by here, where so many batches are pending.
  void pin(const ir::tile::Tile& tile, int pending);
  /// The rows of the consumer at hand.
  Stretch own_rows() const { return {block_.rows().first + consumer_ * group_rows, group_rows}; }

  TileBlock& block_;
  ir::loop::Builder& builder_;
  const Tiling& tiling_;
  int consumers_;
  ir::Index consumer_;
  std::vector<ir::tile::Dot> over_inner_;
  std::vector<ir::tile::Dot> over_columns_;

 private:
  void run_producer(const ir::Index& member, const Deal& deal);

  std::deque<Ring> rings_;
};

/// Both factors of each dot come in slices, through one ring.
std::unique_ptr<Dots> sliced_pipeline(TileBlock& block);

}  // namespace tensorc::compiler
