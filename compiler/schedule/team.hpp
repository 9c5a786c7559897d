#pragma once

#include <map>
#include <utility>
#include <vector>

#include "compiler/schedule/grid.hpp"
#include "compiler/schedule/monoid.hpp"

namespace tensorc::compiler {

/// What the threads that share a row do together. Every thread of the block must take part in each call.
/// The order of operations is fixed, so the result is the same every time.
class Team {
 public:
  Team(ir::loop::Builder& builder, Indexer& indexer, const Schedule& schedule, const Grid& grid, const Target& target);

  /// Combines the members' values lane by lane, and gives the result to all. The monoid must commute.
  Carried combine(const Monoid& monoid, Carried value);
  Element combine(ir::Op combiner, Element value) { return combine(Monoid::of(combiner), {value}).front(); }

  struct Prefixes {
    Carried own;
    Carried last;  ///< Of the last member.
  };
  /// Carries each member's running totals, which have `lanes`, on from those of the members before it, in the order of
  /// running_sum.hpp. Members must be neighbouring threads.
  Prefixes scan(const Monoid& monoid, Carried own, int lanes);

 private:
  Carried from_thread(const Carried& value, Ref thread);
  /// Combines the members that lie in each run of `span` threads.
  Carried combine_in_subgroup(const Monoid& monoid, Carried value, int span);
  /// The values of `count` threads: `first`, and those that follow it at `stride`.
  std::vector<Element> collect(const Element& value, const ir::Index& first, int stride, int count);
  std::vector<Carried> collect(const Carried& value, const ir::Index& first, int stride, int count);

  ir::loop::Builder& builder_;
  Indexer& indexer_;
  ir::Index thread_;
  ir::Index member_;
  int threads_;
  int size_;
  int stride_;    ///< Between members' thread numbers.
  int subgroup_;  ///< The threads that can exchange values: 1 if the target has no subgroups.
  int fan_in_;    ///< The most values that a thread collects at once.
  bool is_small_;
  std::map<std::pair<DType, int>, ir::loop::BufferId> buffers_;
};

}  // namespace tensorc::compiler
