#pragma once

// A matrix product for GPUs, as loop IR. A block computes one tile of the result, and each thread keeps a few rows and
// columns of that in registers. The operands pass through shared memory in slices along the sum, and the next slice
// is loaded while this one is multiplied.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/schedule/element.hpp"
#include "compiler/target.hpp"

namespace tensorc::compiler {

/// All are powers of two.
struct ProductTiling {
  int rows;  ///< Of a block's tile, as are `columns`.
  int columns;
  int depth;      ///< Of a slice.
  int rows_each;  ///< Of a thread's share, as are `columns_each`.
  int columns_each;
  /// A subgroup then has 8 threads' rows and 4 threads' columns, at least 4 each. `TiledProduct` does so only in f64.
  bool on_tensor_cores = false;

  int threads() const { return rows / rows_each * (columns / columns_each); }
  /// The share of a library's rate that a busy multiprocessor reaches.
  double speed() const;
};

/// The tilings that fit a GPU's threads, registers and shared memory, largest first. `dtype` is a float or complex
/// type.
std::vector<ProductTiling> tilings_for(DType dtype, const Target& target);

/// A matrix from a tile's corner on. Its stored rows are its rows, or its columns if it is `transposed`. Offsets are
/// in elements, where a complex number is one, and are all i32 or all i64.
struct TiledMatrix {
  ir::loop::BufferId buffer = 0;  ///< Holds the real type: a complex number is two.
  Ref offset{};
  Ref leading{};  ///< From one stored row to the next.
  Ref step{};     ///< From one element of a stored row to the next. None means 1.
  bool transposed = false;
  bool conjugated = false;
  /// Bytes, a power of two, that divide the address and the length of each stored row.
  int alignment = 1;
};

/// One tile of a sum of products. All threads of a block must make the same calls with the same values, and the kernel
/// must have `tiling.threads()` of them.
class TiledProduct {
 public:
  /// Starts the tile at zero, in the builder's current scope, and adds its shared buffers to the kernel. `rows` and
  /// `columns` are the result's from the tile's corner on: they may be more than the tile has, or fewer.
  TiledProduct(ir::loop::Builder& builder, const ProductTiling& tiling, DType dtype, Ref rows, Ref columns);

  /// Adds a * b, with a of rows x k and b of k x columns. It may stand in a loop, and k may be 0.
  void add(const TiledMatrix& a, const TiledMatrix& b, Ref k);

  /// c = alpha * tile + beta * c, where `c` is not conjugated. The scales have the type that the product accumulates
  /// in, and may lack an imaginary part. No alpha means 1; with no beta, or one that is 0, `c` is not read.
  void store(const TiledMatrix& c, const std::optional<Element>& alpha = {}, const std::optional<Element>& beta = {});

 private:
  /// The rows of the tile and the left operand, or its columns and the right one.
  struct Side {
    int extent;
    int each;
    Ref limit;
    Ref thread;  ///< This thread's number along it; on tensor cores, its first row or column of the operand.
    /// For each part of a number, two slices. A slice has a padded line of `extent` for each step along the sum.
    std::vector<ir::loop::BufferId> shared{};
  };

  /// A vector of an operand on its way to shared memory.
  struct Piece {
    Element value;
    Ref place;  ///< In a slice.
    int step;   ///< From one lane's place to the next.
  };

  int line_of(const Side& side) const;
  int run_of(const Side& side) const;
  Ref position_of(const Side& side, int n) const;
  Ref column_of_sum(int n) const;
  int width_of(const TiledMatrix& matrix, int most) const;
  ir::loop::Access access_to(const TiledMatrix& matrix, Ref row, Ref column, Ref mask, int width) const;
  Element load(const ir::loop::Access& access, int width, bool is_unchanging);

  std::vector<Piece> fetch(const Side& side, const TiledMatrix& matrix, bool runs_along_sum, Ref first, Ref k);
  void stage(const Side& side, const std::vector<Piece>& pieces, Ref slice);
  Element share_of(const Side& side, Ref line, int count);
  void multiply(Ref slice);
  void multiply_on_tensor_cores(Ref slice);
  void add_matrix_product(int part, int row, const std::array<Ref, 2>& a, const std::array<Ref, 2>& b);
  Element sums_in_row(int row);

  ir::loop::Builder& builder_;
  ProductTiling tiling_;
  DType dtype_;
  DType part_;  ///< The real type that sums are in.
  Ref thread_;
  std::array<Side, 2> sides_;
  std::vector<std::vector<ir::loop::VariableId>> sums_;  ///< For each of a thread's rows, a vector for each part.
};

}  // namespace tensorc::compiler
