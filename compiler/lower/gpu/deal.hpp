// How a kernel's blocks are dealt out to those that are launched, one for each processor, so that all end together.
#pragma once

#include <functional>

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

class Deal {
 public:
  Deal(TileBlock& block, std::int64_t blocks);

  /// The blocks to launch.
  std::int64_t hands() const { return hands_; }
  /// Moves to each block of the hand in turn.
  void for_each_block(const std::function<void()>& visit) const;

 private:
  Ref number(std::int64_t value) const;
  void visit_pair(Ref unit, const std::function<void()>& visit) const;
  void visit_by_work(Ref rank, const std::function<void()>& visit) const;

  TileBlock& block_;
  std::int64_t blocks_;
  std::int64_t in_item_;
  bool goes_in_pairs_;
  std::int64_t units_;
  std::int64_t hands_;
};

}  // namespace tensorc::compiler
