// Brings the matrices of a GPU's dots into shared memory. A step has two halves, and while one kind of dot works, the
// matrices of the other kind are on their way:
//
//     wait for K;  start to copy V;           s = q K'
//     wait for V;  start to copy the next K;  p = f(s);  o += p V
#pragma once

#include <vector>

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

class Staging {
 public:
  Staging(TileBlock& block, std::vector<ir::tile::Dot> dots, const Target& target);

  /// For each step, with whether there is one: before the sweep, or as soon as the step before has its products.
  void prepare(const SweepStep& step, Ref exists);
  /// At the start of each step.
  void begin(const SweepStep& step);

  /// Where a dot's matrix has 16 bytes from [line, inner] on. Lines are the step's columns. What the matrix lacks is 0.
  ir::loop::Access place_of(const ir::tile::Dot& dot, const ir::Index& line, const ir::Index& inner) const;

 private:
  void wait();
  void start_copies(const SweepStep& step, bool sums_columns);
  void start_copy(const ir::tile::Dot& dot, const SweepStep& step);

  TileBlock& block_;
  std::vector<ir::tile::Dot> dots_;
  bool is_asynchronous_;
  ir::NodeMap<ir::tile::Tile, ir::loop::BufferId> buffers_;
};

}  // namespace tensorc::compiler
