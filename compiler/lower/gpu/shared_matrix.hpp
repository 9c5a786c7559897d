// A dot's factor in shared memory. It keeps the orientation that it has in its tensor, so that it can be copied in
// pieces of 16 bytes. Its lines are cut into panels of up to 8 pieces, and each line of a panel has its pieces in
// another order, so that those of one column lie in different banks. With 4 pieces:
//
//     lines 0, 1    0 1 2 3        lines 4, 5    2 3 0 1
//     lines 2, 3    1 0 3 2        lines 6, 7    3 2 1 0
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "compiler/lower/gpu/boxes.hpp"

namespace tensorc::compiler {

/// A place in a factor. The position is its row or its column.
struct MatrixPoint {
  ir::Index position;
  ir::Index inner;
};

/// What a slot holds of a value of `variable`, which is the row or the column, and of the inner variable.
struct StagedMatrix {
  ir::Scalar value;
  DType dtype;
  int variable;
  int positions;
  int width;
  bool is_sliced;    ///< Whether the value is wider than that.
  bool tests_inner;  ///< Whether it may end within a slot.

  /// One side of a dot.
  static StagedMatrix factor(const ir::tile::Dot& dot, int variable, const Tiling& tiling);
  /// A load of the column, of the row or of both. The last of them becomes the inner variable.
  static StagedMatrix read(const ir::Scalar& load, const ir::tile::Extents& extents, const Tiling& tiling);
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
  SharedMatrix(TileBlock& block, const std::string& name, const StagedMatrix& staged, int slots);

  int variable() const { return variable_; }

  bool runs_along_inner() const { return runs_along_inner_; }
  DType dtype() const { return dtype_; }
  /// The elements in a piece.
  int piece() const;

  /// Sets out to fill a slot with the factor from `corner` on, and with zeros where that ends. If it is not `wanted`,
  /// the slot may be left as it is.
  void fill(Filling& filling, const ir::Index& slot, const MatrixPoint& corner, Ref wanted = {});

  /// Fills a slot at once, and with few registers. The threads that `barrier` lets through start any copies of boxes.
  void fill_for_pipeline(const ir::Index& slot, const MatrixPoint& corner, const ir::loop::Access& barrier);
  /// Whether the copy engine does all of that.
  bool takes_boxes() const { return boxes_ && masked_.masks.empty(); }

  /// The factor of a group's product that starts at a point, where the sum runs along the inner variable or else along
  /// the position.
  ir::loop::PanelOperand operand_at(const ir::Index& slot, const MatrixPoint& point, bool sums_inner) const;

  /// Where `elements` of one piece lie, from a point of the slot on.
  ir::loop::Access place_of(const ir::Index& slot, const MatrixPoint& point, int elements) const;

 private:
  /// How the factor gets to shared memory: in vectors of so many lanes, which are only read or else computed.
  struct Way {
    int lanes;
    bool is_read;
    bool is_asynchronous;
  };

  void fill_now(const ir::Index& slot, const MatrixPoint& corner);
  void fill_by_boxes(const ir::Index& slot, const MatrixPoint& corner, const ir::loop::Access& barrier);
  Way way_from(const MatrixPoint& corner) const;
  int turns(const Way& way) const;
  /// Adds one vector for each thread.
  void add_turn(Filling& filling, const Way& way, const ir::Index& turn, const ir::Index& slot,
                const MatrixPoint& corner, Ref wanted) const;
  /// A point as its line, and its place along that.
  std::pair<ir::Index, ir::Index> in_lines(const MatrixPoint& point) const;
  /// Where a point would be without the swizzle.
  ir::Index plain_offset(const ir::Index& slot, const MatrixPoint& point) const;
  ir::loop::Access plain_place(const ir::Index& slot, const MatrixPoint& point) const;
  /// The first element of the vector that has this number in a slot, and the factor's point for its lanes.
  std::pair<MatrixPoint, Point> vector_at(const ir::Index& number, int lanes, const MatrixPoint& corner) const;

  TileBlock& block_;
  MaskedOperand masked_;
  bool is_unmasked_ = false;  ///< While it fills a slot in which all masks hold.
  ir::Scalar factor_;
  DType dtype_;
  int variable_;
  bool runs_along_inner_;
  bool is_sliced_;
  Size width_;
  bool tests_inner_;
  int lines_;
  int length_;  ///< Of a line, in elements, as is that of a panel.
  int panel_;
  int pitch_;  ///< From one slot to the next.
  ir::loop::BufferId buffer_;
  std::optional<BoxSource> boxes_;
};

/// The matrices for some values, each of which is there once.
class SharedFactors {
 public:
  void add(TileBlock& block, const std::string& name, const StagedMatrix& staged, int slots);
  /// Null if it is not among them.
  const SharedMatrix* find(const ir::Scalar& factor) const;

  bool empty() const { return matrices_.empty(); }
  auto begin() { return matrices_.begin(); }
  auto end() { return matrices_.end(); }

 private:
  std::vector<ir::Scalar> factors_;
  std::deque<SharedMatrix> matrices_;
};

/// One slot of a shared matrix, as a dot reads it.
struct SharedFactor {
  const SharedMatrix& matrix;
  ir::Index slot{};
};

/// Gives single elements of a staged factor, and loads each piece of which a thread takes several only once.
class ElementReader {
 public:
  ElementReader(ir::loop::Builder& builder, SharedFactor factor) : builder_(builder), factor_(std::move(factor)) {}

  /// The thread takes `run` neighbouring elements along the matrix's lines, of which this is one.
  Element at(MatrixPoint point, int run);

 private:
  ir::loop::Builder& builder_;
  SharedFactor factor_;
  std::map<ir::loop::ValueId, Ref> loaded_;
};

}  // namespace tensorc::compiler
