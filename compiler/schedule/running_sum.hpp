#pragma once

// Running sums, in an order that keeps what a sequential one promises: a term of zero leaves the sum as it was, and no
// positive term lowers it. Both hold because a run's sums are only ever added to the very number that came last before
// the run (Sklansky's network), and rounding is monotonic.

#include <optional>
#include <span>
#include <vector>

#include "compiler/schedule/accumulator.hpp"
#include "compiler/schedule/team.hpp"

namespace tensorc::compiler {

/// The sum of the terms so far along a row. It is compensated, and so as accurate at any length.
class RunningSum {
 public:
  /// Each of `rows` lanes is a row of its own.
  RunningSum(ir::loop::Builder& builder, DType dtype, int rows, Strip* strip);

  /// The sums up to each of the terms that come next, of which `masks` say which count. Each term has `lanes` of the
  /// row in each member of `team`.
  std::vector<Element> advance(std::span<const Element> terms, std::span<const Ref> masks, int lanes, Team& team);

 private:
  Element zero_;
  Register total_;
  std::optional<Register> error_;  ///< What rounding has left out of the total.
};

/// `sum`, or `end` where rounding alone can have carried the sum past that. So a part of a row never ends beyond the
/// number that the next part starts from.
Element held_short_of(const Element& sum, const Element& end);

}  // namespace tensorc::compiler
