// How a kernel's blocks are dealt out to those that are launched, one for each processor, so that all end together.
#pragma once

#include <functional>

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

class Deal {
 public:
  Deal(TileBlock& block, Size blocks);

  /// The blocks to launch.
  Size hands() const { return hands_; }
  /// Moves to each block of the hand in turn.
  void for_each_block(const std::function<void()>& visit) const;

 private:
  Ref number(Size value) const;
  void visit_pair(Ref unit, const std::function<void()>& visit) const;
  void visit_by_work(Ref rank, const std::function<void()>& visit) const;

  TileBlock& block_;
  Size blocks_;
  Size in_item_;
  bool goes_in_pairs_;
  Size units_;
  Size hands_;
};

}  // namespace tensorc::compiler
