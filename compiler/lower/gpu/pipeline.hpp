// Tile kernels as pipelines. A block stays on its processor, and works through tile after tile. Its last group of
// threads is the producer, which fills rings of shared memory. The others are consumers, with 64 rows each.
#pragma once

#include <deque>
#include <memory>

#include "compiler/lower/backend.hpp"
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

  Grid run(const Grid& whole, const std::function<void()>& consume) final;

 protected:
  using Variables = std::vector<ir::loop::VariableId>;
  using Products = std::vector<ir::loop::GroupProduct>;

  /// Fills the rings with all that the block at hand takes from them, in the same order.
  virtual void produce() = 0;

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
  /// All dots over `inner`, into their tiles.
  Products inner_products(const Slot& left, const Slot& right, bool adds) const;
  /// Waits for all batches but the newest `pending`, and for the variables of these products.
  void wait_for(const Products& products, int pending);

  TileBlock& block_;
  ir::loop::Builder& builder_;
  const Tiling& tiling_;
  int consumers_;
  std::vector<ir::tile::Dot> over_inner_;
  std::vector<ir::tile::Dot> over_columns_;

 private:
  void visit_pair(Ref unit, Ref in_item, const std::function<void()>& visit);

  ir::Index consumer_;
  std::deque<Ring> rings_;
};

/// Both factors of each dot come in slices, through one ring.
std::unique_ptr<Dots> sliced_pipeline(TileBlock& block);

/// The left factors last through the sweep. A consumer starts the next step's dots over `inner` together with this
/// step's dots over the columns, and computes on the first while the second go on:
///
///     start s = q K' and o += p V;  wait for s;  p = f(s);  wait for o
std::unique_ptr<Dots> sweeping_pipeline(TileBlock& block);

inline std::unique_ptr<Dots> pipelined_dots(TileBlock& block) {
  return block.tiling().left == Tiling::Left::sliced ? sliced_pipeline(block) : sweeping_pipeline(block);
}

/// The loads that a sweep's maps, folds and stores make along its columns, and that its producer can make instead.
std::vector<ir::Scalar> swept_loads(const ir::tile::Kernel& kernel);

}  // namespace tensorc::compiler
