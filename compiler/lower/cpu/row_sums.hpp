// Products that sum over the rows. A thread takes many tiles of rows one after another, and so has its sums in memory
// to itself. Lanes run along the inner variable, and each element of the left tile is multiplied into all of them.
#pragma once

#include <functional>

#include "compiler/lower/backend.hpp"
#include "compiler/lower/cpu/microkernel.hpp"

namespace tensorc::compiler {

class RowSums {
 public:
  explicit RowSums(TileBlock& block);

  bool empty() const { return sums_.empty(); }
  /// Clears the sums of a part, and calls `visit` for each of its tiles of rows.
  LaunchGrid run(const std::function<void()>& visit);
  /// Copies the right factors for the rows at hand.
  void start();
  void add(const ir::tile::RowSum& sum, const SweepStep& step);

 private:
  int vectors_in(const ir::tile::RowSum& sum) const;
  /// The vector that starts at `inner`, in the sums of a column.
  ir::loop::Access access_to(const ir::tile::RowSum& sum, const ir::Index& column, const ir::Index& inner, Ref exists);
  Ref has_lanes(const ir::tile::RowSum& sum, const ir::Index& inner);
  void for_rows(int unrolled, const std::function<void(const ir::Index&)>& visit);

  TileBlock& block_;
  std::vector<ir::tile::RowSum> sums_;
  int lanes_;
  ir::NodeMap<ir::Scalar, Panel> rights_;
  ir::Index part_;
};

}  // namespace tensorc::compiler
