#pragma once

#include <array>
#include <vector>

#include "compiler/schedule/tiled_product.hpp"

namespace tensorc::compiler {

/// `TiledProduct` for f16 and bf16 on tensor cores, summed in f32. Each subgroup has a quarter of the tile.
///
/// The buffers of the operands hold u32, each of which is two elements; their offsets still count elements. All three
/// matrices are aligned to 16 bytes, have no step, and are not conjugated.
class TensorCoreProduct {
 public:
  static constexpr ProductTiling tiling{128, 128, 32, 8, 16, true};

  TensorCoreProduct(ir::loop::Builder& builder, DType dtype, Ref rows, Ref columns);

  /// All calls must agree on which operands are transposed.
  void add(const TiledMatrix& a, const TiledMatrix& b, Ref k);
  /// `c` is not transposed.
  void store(const TiledMatrix& c);

 private:
  /// The rows of the tile and the left operand, or its columns and the right one. In shared memory a word is two
  /// steps along the sum, and words run the way that the operand's elements do.
  struct Side {
    Ref limit;
    Ref corner;  ///< Of this subgroup's quarter.
    ir::loop::BufferId shared;
    bool runs_along_sum = true;
  };

  /// Four words on their way to a place in a slice.
  struct Piece {
    Ref words;
    Ref place;
  };

  Ref position_of(const Side& of, Ref group, int n) const;
  std::vector<Ref> fetch(const Side& of, const TiledMatrix& matrix, Ref first, Ref k);
  std::vector<Piece> arrange(const Side& of, const std::vector<Ref>& fetched) const;
  std::vector<Ref> share_of(const Side& of, Ref which);
  void multiply(Ref which);

  ir::loop::Builder& builder_;
  DType dtype_;
  Ref thread_;
  Ref group_;   ///< Four threads of a subgroup share their rows and their columns of the operands.
  Ref member_;  ///< Of the group.
  std::array<Side, 2> sides_;
  std::vector<ir::loop::VariableId> sums_;  ///< For each 16 rows, and then each 8 columns.
};

}  // namespace tensorc::compiler
