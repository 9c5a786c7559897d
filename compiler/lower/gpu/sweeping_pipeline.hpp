// A pipeline whose dots take whole widths. This has its rings, its producer and its products. When a consumer starts
// those is up to one of two schedules.
#pragma once

#include "compiler/lower/gpu/pipeline.hpp"

namespace tensorc::compiler {

class SweepingPipeline : public Pipeline {
 public:
  explicit SweepingPipeline(TileBlock& block);

  void take(const TileWalk& walk, const std::function<void(const TileWalk&)>& sweep) final;
  void end_sweep() final;
  void look_ahead(const std::optional<SweepStep>& /*next*/, Ref exists) final { has_next_ = exists; }

 protected:
  /// A ring, which is null if it would hold nothing, and the slot that a consumer has of it.
  struct Feed {
    Ring* ring = nullptr;
    ir::Index slot{};
    ir::loop::VariableId kept = 0;  ///< The slot, where it has to outlast a branch or a step.

    void acquire();
    void release(Ref is_done = {}) const;
  };

  /// What a consumer does at a step that its rows do not need, beside handing back the slots.
  virtual void idle() {}
  /// After the last step of a consumer, if the block has any. `has_swept` says whether the consumer had one.
  virtual void finish_sweep(Ref /*has_swept*/) {}

  /// Declares what goes from step to step, and takes the left factors if there is a step.
  void prepare(Ref exists);
  /// Acquires a slot, and keeps it for `recall`.
  void acquire_and_keep(Feed& feed);
  void recall(Feed& feed);
  /// Lets the step's maps read what the producer has loaded for them, until `release_loads`.
  void acquire_loads();
  void release_loads();
  /// Once the dots over `inner` of a step are done.
  void release_factors();

  Products inner_products(const ir::tile::Dot& dot) const;
  Products column_products() const;
  /// The variables of all left factors of the dots over `inner`, if those are held.
  Variables held_words() const;
  /// Rescales the sums of a dot over the columns, and rounds its left factor for `column_products`.
  void stage(const ir::tile::Dot& dot);

  /// The right factors that only the dots over `inner` read, those that only the others do, and those that both do.
  Feed first_, second_, shared_;
  Ref has_next_;

 private:
  std::vector<Ring*> rings_apart() const final;
  void produce(std::span<Ring* const> rings) final;
  void pass_over(const TileWalk& walk);
  void hold_left_factors();
  StagedMatrix as_matrix(const ir::Scalar& load) const;
  Element staged_element(const ir::Scalar& load, const TileSlot& slot) const;
  /// Where a factor is: in the ring that is `usual` for it, or else among those that both kinds of dot read.
  Slot slot_of(const ir::Scalar& factor, const Feed& usual) const;

  std::vector<ir::Scalar> loads_;
  Ref has_steps_;      ///< Of the block.
  Ref has_own_steps_;  ///< Of the consumer, unless it takes all of those.
  Feed lefts_;
  Feed loaded_, of_rows_;                     ///< The loads that use the column, and those that do not.
  ir::NodeMap<ir::Scalar, Variables> words_;  ///< The left factors that are in registers.
};

/// For sums that are rescaled. A consumer starts the next step's dots over `inner` together with this step's dots over
/// the columns, and computes on the first while the second go on:
///
///     start s = q K' and o += p V;  wait for s;  p = f(s);  wait for o
std::unique_ptr<Dots> overlapping_pipeline(TileBlock& block);

/// For all else. Consumers take turns to start their products, so that one computes while the tensor cores work for
/// another. Each begins on its first product while its last is under way:
///
///     in turn, start o += p V, s = q K' and d = g U';  wait for s;  e = f(s);  wait for d;  p = e d
std::unique_ptr<Dots> alternating_pipeline(TileBlock& block);

/// The loads that a sweep's maps, folds and stores make anew in each step, and that its producer can make instead.
std::vector<ir::Scalar> swept_loads(const ir::tile::Kernel& kernel);

}  // namespace tensorc::compiler
