// A dot's factor in shared memory. It keeps the orientation that it has in its tensor, so that it can be copied in
// pieces of 16 bytes. Its lines are cut into panels of up to 8 pieces, and each line of a panel has its pieces in
// another order, so that those of one column lie in different banks. With 4 pieces:
//
//     lines 0, 1    0 1 2 3        lines 4, 5    2 3 0 1
//     lines 2, 3    1 0 3 2        lines 6, 7    3 2 1 0
#pragma once

#include <string>

#include "compiler/lower/block.hpp"

namespace tensorc::compiler {

/// A place in a factor. The position is its row or its column.
struct MatrixPoint {
  ir::Index position;
  ir::Index inner;
};

/// What is left to do in filling shared matrices. It is put off, so that it can go between other work.
class Filling {
 public:
  explicit Filling(ir::loop::Builder& builder) : builder_(builder) {}

  void add(const ir::loop::AsyncCopy& copy) { copies_.push_back(copy); }
  void add(const ir::loop::Access& to, Ref value) { stores_.emplace_back(to, value); }

  /// Starts copies until this share of them has been.
  void start(double share);
  /// Starts the rest, which are then to be committed, and stores what has gone through registers.
  void finish();

 private:
  ir::loop::Builder& builder_;
  std::vector<ir::loop::AsyncCopy> copies_;
  std::size_t started_ = 0;
  std::vector<std::pair<ir::loop::Access, Ref>> stores_;
};

class SharedMatrix {
 public:
  /// `variable` is the row or the column. A slot holds a tile of it, and all of the dot's width, or else one slice.
  SharedMatrix(TileBlock& block, const std::string& name, const ir::tile::Dot& dot, int variable);

  bool runs_along_inner() const { return runs_along_inner_; }
  DType dtype() const { return factor_.dtype(); }
  /// The elements in a piece.
  int piece() const;

  /// Sets out to fill a slot with the factor from `corner` on, and with zeros where that ends. If it is not `wanted`,
  /// the slot may be left as it is.
  void fill(Filling& filling, const ir::Index& slot, const MatrixPoint& corner, Ref wanted = {});

  /// Where `elements` of one piece lie, from a point of the slot on.
  ir::loop::Access place_of(const ir::Index& slot, const MatrixPoint& point, int elements) const;

 private:
  /// The first element of the vector that has this number in a slot, and the factor's point for its lanes.
  std::pair<MatrixPoint, Point> vector_at(const ir::Index& number, int lanes, const MatrixPoint& corner) const;

  TileBlock& block_;
  std::vector<ir::Scalar> masks_;  ///< The factor is 0 unless all of them hold.
  ir::Scalar factor_;
  int variable_;
  bool runs_along_inner_;
  bool is_sliced_;
  std::int64_t width_;
  bool tests_inner_;
  int lines_;
  int length_;  ///< Of a line, in elements, as is that of a panel.
  int panel_;
  ir::loop::BufferId buffer_;
};

/// One slot of a shared matrix, as a dot reads it.
struct StagedFactor {
  const SharedMatrix& matrix;
  ir::Index slot{};
};

/// Gives single elements of a staged factor, and loads each piece of which a thread takes several only once.
class ElementReader {
 public:
  ElementReader(ir::loop::Builder& builder, StagedFactor factor) : builder_(builder), factor_(std::move(factor)) {}

  /// The thread takes `run` neighbouring elements along the matrix's lines, of which this is one.
  Element at(MatrixPoint point, int run);

 private:
  ir::loop::Builder& builder_;
  StagedFactor factor_;
  std::map<ir::loop::ValueId, Ref> loaded_;
};

}  // namespace tensorc::compiler
