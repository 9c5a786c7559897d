#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/schedule/accumulator.hpp"
#include "compiler/schedule/team.hpp"

namespace tensorc::compiler {

/// The running result of a fold or scan that carries a tuple. Terms come in order, each with a mask of the lanes that
/// count.
class TupleAccumulator {
 public:
  /// If `compensated`, each component that the combiner only adds to is as accurate at any length.
  TupleAccumulator(ir::loop::Builder& builder, const ir::Combiner& combiner, int lanes, bool compensated, Strip* strip);

  /// Takes in terms that have `lanes` of the row: lane by lane, or all into one if the accumulator has only one.
  void add(std::span<const Carried> terms, std::span<const Ref> masks, int lanes);

  /// Takes in terms that have `lanes` of the row in each member of `team`, and gives the total up to each.
  std::vector<Carried> advance(std::span<const Carried> terms, std::span<const Ref> masks, int lanes, Team& team);

  Carried result() const;

 private:
  Carried counted(const Carried& term, Ref mask) const;
  Carried in_tree(std::span<const Carried> terms, std::span<const Ref> masks) const;
  /// The totals up to each lane.
  Carried across_lanes(const Carried& terms, int lanes) const;

  ir::loop::Builder* builder_;
  Monoid monoid_;
  std::optional<ir::Combiner::Shortcut> shortcut_;
  Carried identity_;
  int lanes_;
  std::vector<ir::Scalar> updates_;  ///< Of each component: its next value, or its gain if it is compensated.
  std::vector<Register> totals_;
  std::vector<std::optional<Register>> errors_;
};

}  // namespace tensorc::compiler
